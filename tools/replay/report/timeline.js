// The timeline: a lane for each stream, seen through a window of time.

const BAR_ROWS = 8;
const ROW_PIXELS = 18;
const COLUMNS = 200;
const NARROWEST_MICROS = 1000;
const DRAG_PIXELS = 6;

const home = { from: report.main.start, to: Math.max(report.main.end, report.main.start + 1000) };
const limits = { from: report.whole.start, to: Math.max(report.whole.end, home.to) };
let shown = home;
let addressTimer;
const redraws = []; // Each puts one thing where the window now has it.

const fraction = (time, { from, to } = shown) => (time - from) / (to - from);

// What lies outside the window stays just out of sight, where the keyboard can still reach it.
function placed(element, start, end) {
  redraws.push(() => {
    const [left, right] = [start, end].map((time) => clamp(fraction(time), -0.1, 1.1));
    element.style.left = `${100 * left}%`;
    element.style.width = `${100 * (right - left)}%`;
    element.style.paddingLeft = `${right > 0 ? -100 * Math.min(0, left) : 0}%`;
  });
  return element;
}

function marker({ className, text = "", words, start, end, onclick }) {
  const properties = { type: "button", className, title: words, ariaLabel: words, tabIndex: -1 };
  const button = make("button", { ...properties, onclick }, text);
  button.onmouseenter = () => (byId("detail").textContent = words);
  button.onfocus = () => {
    byId("detail").textContent = words;
    if (end < shown.from || start > shown.to) pan(fraction(start) - 0.5);
  };
  return Object.assign(placed(button, start, end), { start });
}

function barButton(lane, bar, kind) {
  const length = kind === "bar" ? ` for ${duration(bar.length)}` : "";
  const began = `${bar.doubt ? "last alive at" : "from"} ${utc(bar.start)}${length}`;
  return marker({
    className: `${kind}${bar.is_trouble ? " trouble" : ""}${bar.ending ? "" : " open"}`,
    text: kind === "bar" ? bar.label : "",
    words: `${lane.name}: ${bar.label}, ${began}, ${bar.ending || "still open at the end"}`,
    start: bar.start,
    end: bar.start + bar.length,
    onclick: () => showEvent(`${lane.name}@${bar.position}`),
  });
}

function faultMarkers(lane) {
  return report.findings.flatMap((finding, index) => {
    const { level, time, message } = finding;
    if (level !== "fault" || time === null || streamOf(finding) !== lane.name) return [];
    const words = `${lane.name}: a fault at ${utc(time)}. ${message}`;
    const onclick = () => go({ finding: index });
    return [marker({ className: "mark", words, start: time, end: time, onclick })];
  });
}

function activityChart(lane) {
  const own = () => events.filter(({ stream }) => stream === lane.name);
  const activity = lane.activity ?? own().map(({ time }) => [time, 1]);
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [chart, path] = [svg("svg"), svg("path")];
  chart.setAttribute("viewBox", `0 0 ${COLUMNS} 1`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.setAttribute("aria-hidden", "true");
  chart.append(path);
  redraws.push(() => {
    const counts = Array(COLUMNS).fill(0);
    for (const [time, count] of activity) {
      const at = fraction(time);
      if (at >= 0 && at <= 1) counts[Math.min(COLUMNS - 1, Math.floor(at * COLUMNS))] += count;
    }
    const most = Math.max(...counts);
    const column = (count, x) => (count ? `M${x} 1v${-0.2 - (0.8 * count) / most}h.8V1z` : "");
    path.setAttribute("d", counts.map(column).join(""));
  });
  return chart;
}

// Each bar takes the first row that is free, or failing that the one that is free soonest.
function packedBars(lane) {
  const ends = [];
  const buttons = lane.bars.map((bar) => {
    let row = ends.findIndex((end) => end <= fraction(bar.start, home));
    if (row < 0) row = ends.length < BAR_ROWS ? ends.length : ends.indexOf(Math.min(...ends));
    ends[row] = Math.max(ends[row] ?? 0, fraction(bar.start + bar.length, home) + 0.004);
    const button = barButton(lane, bar, "bar");
    button.style.top = `${25 + row * ROW_PIXELS}px`;
    return button;
  });
  return { buttons, rows: ends.length };
}

// A lane is one stop for Tab, and the arrow keys move within it.
function steerByArrows(track, buttons) {
  buttons.sort((a, b) => a.start - b.start);
  if (buttons.length) buttons[0].tabIndex = 0;
  track.onkeydown = (key) => {
    const at = buttons.indexOf(key.target);
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: buttons.length - 1 };
    const next = buttons[moves[key.key]];
    if (!next) return;
    key.preventDefault();
    buttons.forEach((button) => (button.tabIndex = button === next ? 0 : -1));
    next.focus();
  };
}

function laneOf(properties, name, track) {
  const parts = [make("div", { className: "name" }, ...name), make("div", { className: "window" }, track)];
  return make("div", { className: "lane", ...properties }, ...parts);
}

function drawLane(lane) {
  const { buttons, rows } = packedBars(lane);
  buttons.push(...lane.outages.map((bar) => barButton(lane, bar, "outage")), ...faultMarkers(lane));
  const surelyDown = lane.outages.map(({ start, doubt, length, is_trouble }) =>
    placed(make("i", { className: is_trouble ? "down trouble" : "down" }), start + doubt, start + length));
  const up = placed(make("div", { className: "up" }), lane.start, lane.end);
  const track = make("div", { className: "track" }, activityChart(lane), up, ...buttons, ...surelyDown);
  track.style.minHeight = `${28 + rows * ROW_PIXELS}px`;
  steerByArrows(track, buttons);
  const notes = make("small", { className: "quiet" }, lane.notes.join(", "));
  return laneOf({ role: "group", ariaLabel: lane.name }, [lane.name, notes], track);
}

function drawTicks() {
  const span = shown.to - shown.from;
  const count = Math.max(2, Math.floor(byId("axis").offsetWidth / 150));
  const digits = span > 300 * 86400e6 ? [0, 10] : span > 86400e6 ? [5, 16] : [11, span / count < 5e6 ? 23 : 19];
  const ticks = Array.from({ length: count }, (_, at) => {
    const tick = make("span", { className: "tick quiet" });
    tick.append(utc(shown.from + (span * at) / count).slice(...digits));
    tick.style.left = `${(100 * at) / count}%`;
    return tick;
  });
  byId("axis").replaceChildren(...ticks);
}

// Zoom

function drawWindow(from, to) {
  const span = clamp(to - from, NARROWEST_MICROS, limits.to - limits.from);
  const start = Math.round(clamp(from, limits.from, limits.to - span));
  shown = { from: start, to: start + Math.round(span) };
  byId("zoom-reset").disabled = shown.from === home.from && shown.to === home.to;
  redraws.forEach((redraw) => redraw());
}

// The address follows a moment later, since browsers limit how often it may change.
function moveWindow(from, to) {
  drawWindow(from, to);
  const parts = byId("zoom-reset").disabled ? { from: "", to: "" } : shown;
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => go(parts, { replace: true }), 200);
}

const resetZoom = () => moveWindow(home.from, home.to);

function pan(widths) {
  const shift = widths * (shown.to - shown.from);
  moveWindow(shown.from + shift, shown.to + shift);
}

// The time at `anchor`, a fraction of the window, stays where it is.
function zoomBy(factor, anchor = clamp(fraction(document.activeElement.start ?? NaN), 0, 1)) {
  const [at, span] = [Number.isNaN(anchor) ? 0.5 : anchor, shown.to - shown.from];
  const next = Math.max(NARROWEST_MICROS, span / factor);
  const from = shown.from + at * (span - next);
  moveWindow(from, from + next);
}

function pointerAt(pointer) {
  const { left, width } = byId("axis").getBoundingClientRect();
  return clamp((pointer.clientX - left) / width, 0, 1);
}

function onWheel(wheel) {
  const pixels = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const isSideways = wheel.shiftKey || Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY);
  const widest = home.to - home.from;
  const span = shown.to - shown.from;
  // With nothing left to zoom out of, the wheel scrolls the page as usual.
  if (!wheel.target.closest(".window") || (!isSideways && wheel.deltaY > 0 && span >= widest)) return;
  wheel.preventDefault();
  const factor = 2 ** ((-wheel.deltaY * pixels) / 200);
  if (isSideways) pan(((wheel.deltaX || wheel.deltaY) * pixels) / byId("axis").offsetWidth);
  else if (factor < 1 && span / factor >= widest) resetZoom();
  else zoomBy(factor, pointerAt(wheel));
}

function onPress(press) {
  if (press.button !== 0 || !press.target.closest(".window")) return;
  const [lanes, selection] = [byId("lanes"), byId("selection")];
  const gesture = new AbortController();
  const on = (type, listener) => addEventListener(type, listener, { signal: gesture.signal });
  const finish = () => {
    selection.hidden = true;
    gesture.abort();
  };
  on("pointermove", (move) => {
    if (selection.hidden && Math.abs(move.clientX - press.clientX) < DRAG_PIXELS) return;
    lanes.setPointerCapture(move.pointerId); // So that letting go over a bar is no click on it.
    selection.hidden = false;
    selection.style.left = `${Math.min(move.clientX, press.clientX) - lanes.getBoundingClientRect().left}px`;
    selection.style.width = `${Math.abs(move.clientX - press.clientX)}px`;
  });
  on("pointerup", (release) => {
    const times = [press, release].map((at) => shown.from + pointerAt(at) * (shown.to - shown.from));
    if (!selection.hidden) moveWindow(Math.min(...times), Math.max(...times));
    finish();
  });
  on("pointercancel", finish);
}

function noteStrays() {
  const count = report.whole.events - report.main.events;
  const places = report.lanes.flatMap(({ name, strays }) => strays.map((at) => `${name}@${at}`));
  const some = places.filter((place) => eventsByPlace.has(place)).slice(0, 5);
  const dated = (place) => [" ", eventLink(place), ` (${eventsByPlace.get(place).clock.slice(0, 19)})`];
  const subject = count === 1 ? "1 event is" : `${number(count)} events are`;
  const words = `${subject} dated far from the rest, and left off the timeline until you zoom out:`;
  if (count) byId("strays").append(words, ...some.flatMap(dated));
}

function setUpTimeline() {
  const axis = laneOf({}, ["UTC"], make("div", { className: "track", id: "axis" }));
  byId("lanes").append(axis, ...report.lanes.map(drawLane));
  byId("lanes").addEventListener("wheel", onWheel, { passive: false });
  byId("lanes").onpointerdown = onPress;
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("zoom-reset").onclick = resetZoom;
  redraws.push(drawTicks);
  window.onresize = drawTicks;
  noteStrays();
  watch(["from", "to"], () => {
    const [from, to] = [Number(view.from), Number(view.to)];
    drawWindow(...(from < to ? [from, to] : [home.from, home.to]));
  });
}
