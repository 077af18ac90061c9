"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const PAGE_ROWS = 200;
const BAR_ROWS = 8;
const ROW_PIXELS = 18;
const MOST_ZOOM = 1024;

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const utc = (micros) => new Date(micros / 1000).toISOString().replace("T", " ").slice(0, 23);
const fraction = (micros) =>
  Math.min(1, Math.max(0, (micros - report.start) / (report.end - report.start)));

// Strings among the children become text nodes, so nothing from the journal is ever markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function duration(micros) {
  const seconds = micros / 1e6;
  if (seconds < 1) return `${(seconds * 1000).toFixed(0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function tableRow(cells, tag = "td") {
  return make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
}

function table(columns, rows) {
  const head = make("thead", {}, tableRow(columns, "th"));
  return make("table", {}, head, make("tbody", {}, ...rows.map((row) => tableRow(row))));
}

// Events

const events = report.events.map(([stream, position, time, kind, sentence, subjects]) => {
  const place = `${stream}@${position}`;
  const text = [utc(time), place, kind, sentence, subjects].join(" ").toLowerCase();
  return { stream, place, time, kind, sentence, text };
});
let matching = events;
let firstRow = 0;

function drawEvents(from, chosen) {
  firstRow = Math.max(0, from);
  const shown = matching.slice(firstRow, firstRow + PAGE_ROWS);
  const rows = shown.map((event) => {
    const row = tableRow([utc(event.time), event.place, event.sentence]);
    return Object.assign(row, { title: event.kind, className: event === chosen ? "chosen" : "" });
  });
  byId("event-rows").replaceChildren(...rows);
  byId("event-rows").closest(".panel").scrollTop = 0;
  byId("earlier").disabled = firstRow === 0;
  byId("later").disabled = firstRow + PAGE_ROWS >= matching.length;
  const range = `${number(firstRow + 1)} to ${number(firstRow + shown.length)}`;
  let count = shown.length ? `${range} of ${number(matching.length)}.` : "No event matches.";
  if (events.length < report.total) {
    count += ` This page holds ${number(events.length)} of ${number(report.total)} events: rare` +
      " kinds whole, the first and last of common ones, and those around each finding." +
      " For the rest, use perdure replay log.";
  }
  byId("matches").textContent = count;
}

function filterEvents() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const stream = byId("stream").value;
  matching = events.filter(
    (event) => (!stream || event.stream === stream) && words.every((w) => event.text.includes(w)),
  );
  drawEvents(0);
}

function showEvent(place) {
  const index = events.findIndex((event) => event.place === place);
  if (index < 0) return;
  byId("search").value = byId("stream").value = "";
  matching = events;
  drawEvents(index - PAGE_ROWS / 4, events[index]);
  const row = document.querySelector("tr.chosen");
  row.tabIndex = -1;
  row.scrollIntoView({ block: "center" });
  row.focus({ preventScroll: true });
}

function setUpEvents() {
  byId("stream").append(...report.lanes.map(({ name }) => make("option", { value: name }, name)));
  byId("search").oninput = byId("stream").onchange = filterEvents;
  byId("earlier").onclick = () => drawEvents(firstRow - PAGE_ROWS);
  byId("later").onclick = () => drawEvents(firstRow + PAGE_ROWS);
  drawEvents(0);
}

// The timeline

let zoom = 1;

function placed(element, start, end) {
  element.style.left = `${100 * fraction(start)}%`;
  element.style.width = `${100 * (fraction(end) - fraction(start))}%`;
  return element;
}

function barButton(lane, bar, kind) {
  const words = `${lane.name}: ${bar.label}, from ${utc(bar.start)} for ${duration(bar.length)},` +
    ` ${bar.ending || "still open at the end"}`;
  const className = `${kind}${bar.is_trouble ? " trouble" : ""}${bar.ending ? "" : " open"}`;
  const properties = { type: "button", className, title: words, ariaLabel: words, tabIndex: -1 };
  const button = make("button", properties, kind === "bar" ? bar.label : "");
  button.onfocus = button.onmouseenter = () => (byId("detail").textContent = words);
  button.onclick = () => showEvent(`${lane.name}@${bar.position}`);
  return placed(button, bar.start, bar.start + bar.length);
}

function activityChart(counts) {
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [chart, path, most] = [svg("svg"), svg("path"), Math.max(...counts)];
  const height = (count) => 0.2 + 0.8 * (count / most);
  const columns = counts.map((count, x) => (count ? `M${x} 1v${-height(count)}h.8V1z` : ""));
  path.setAttribute("d", columns.join(""));
  chart.setAttribute("viewBox", `0 0 ${counts.length} 1`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.setAttribute("aria-hidden", "true");
  chart.append(path);
  return chart;
}

// Each bar takes the first row that is free, or failing that the one that is free soonest.
function packedBars(lane) {
  const ends = [];
  const buttons = lane.bars.map((bar) => {
    let row = ends.findIndex((end) => end <= fraction(bar.start));
    if (row < 0) row = ends.length < BAR_ROWS ? ends.length : ends.indexOf(Math.min(...ends));
    ends[row] = Math.max(ends[row] ?? 0, fraction(bar.start + bar.length) + 0.004);
    const button = barButton(lane, bar, "bar");
    button.style.top = `${25 + row * ROW_PIXELS}px`;
    return button;
  });
  return { buttons, rows: ends.length };
}

// A lane is one stop for Tab, and the arrow keys move within it.
function steerByArrows(track, buttons) {
  buttons.sort((a, b) => parseFloat(a.style.left) - parseFloat(b.style.left));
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

function drawLane(lane) {
  const { buttons, rows } = packedBars(lane);
  const outages = lane.outages.map((outage) => barButton(lane, outage, "outage"));
  const up = placed(make("div", { className: "up" }), lane.start, lane.end);
  const track = make("div", { className: "track" }, activityChart(lane.activity), up);
  track.append(...outages, ...buttons);
  track.style.minHeight = `${28 + rows * ROW_PIXELS}px`;
  steerByArrows(track, [...outages, ...buttons]);
  const notes = [`${number(lane.events)} events`, lane.is_stopped ? "stopped cleanly" : "no stop recorded"];
  if (lane.left_out) notes.push(`${number(lane.left_out)} shorter bars not drawn`);
  const about = notes.map((note) => make("small", { className: "quiet" }, note));
  const name = make("div", { className: "name" }, lane.name, ...about);
  return make("div", { className: "lane", role: "group", ariaLabel: lane.name }, name, track);
}

// Only the ticks in view are made, since a deep zoom would have thousands.
function drawTicks() {
  const [axis, scroller] = [byId("axis"), byId("scroller")];
  const span = report.end - report.start;
  const count = Math.max(1, Math.floor(axis.offsetWidth / 150));
  const first = Math.max(0, Math.floor((scroller.scrollLeft / axis.offsetWidth) * count) - 1);
  const [from, to] = span > 86400e6 ? [5, 19] : [11, span / count < 5e6 ? 23 : 19];
  const ticks = [];
  for (let at = first; at < Math.min(count, first + 14); at++) {
    const tick = make("span", { className: "tick quiet" });
    tick.append(utc(report.start + (span * at) / count).slice(from, to));
    tick.style.left = `${(100 * at) / count}%`;
    ticks.push(tick);
  }
  axis.replaceChildren(...ticks);
}

function zoomBy(factor) {
  const scroller = byId("scroller");
  const middle = (scroller.scrollLeft + scroller.clientWidth / 2) / scroller.scrollWidth;
  zoom = Math.min(MOST_ZOOM, Math.max(1, zoom * factor));
  byId("lanes").style.width = `${100 * zoom}%`;
  scroller.scrollLeft = middle * scroller.scrollWidth - scroller.clientWidth / 2;
  if (scroller.contains(document.activeElement)) {
    document.activeElement.scrollIntoView({ block: "nearest", inline: "center" });
  }
  drawTicks();
}

function setUpTimeline() {
  const axis = make("div", { className: "track", id: "axis" });
  const corner = make("div", { className: "name quiet" }, "UTC");
  byId("lanes").append(make("div", { className: "lane" }, corner, axis), ...report.lanes.map(drawLane));
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("scroller").onscroll = window.onresize = drawTicks;
  drawTicks();
}

// Findings and state

function setUpFindings() {
  const listed = new Set(events.map((event) => event.place));
  const rows = report.findings.map(({ level, rule, message, stream, position }) => {
    const place = stream && `${stream}@${position}`;
    const link = { type: "button", className: "link", onclick: () => showEvent(place) };
    const label = make("span", { className: level.replace(" ", "-") }, level);
    return [label, rule, listed.has(place) ? make("button", link, place) : place, message];
  });
  const none = make("p", {}, "The streams agree, and nothing was left unfinished.");
  byId("finding-list").append(rows.length ? table(["Level", "Rule", "Where", "Finding"], rows) : none);
}

function drawState() {
  const streams = report.states[byId("point").selectedIndex].streams.map((stream) => {
    const details = make("details", { className: "panel" }, make("summary", {}, stream.title));
    if (stream.values.length) details.append(table(["Name", "Value"], stream.values));
    for (const { name, count, columns, rows } of stream.tables) {
      const extent = rows.length < count ? `the last ${rows.length} of ${number(count)}` : count;
      details.append(make("h3", {}, `${name} (${extent})`), table(columns, rows));
    }
    return details;
  });
  if (streams.length === 1) streams[0].open = true;
  byId("streams").replaceChildren(...streams);
}

// The page

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").textContent = isDark ? "Light mode" : "Dark mode";
  byId("theme").onclick = () => setDark(!isDark);
}

function onShortcut(key) {
  if (key.target.matches("input, select") || key.ctrlKey || key.metaKey || key.altKey) return;
  const actions = {
    "/": () => byId("search").focus(),
    "+": () => zoomBy(2),
    "=": () => zoomBy(2),
    "-": () => zoomBy(0.5),
  };
  if (key.key in actions) {
    key.preventDefault();
    actions[key.key]();
  }
}

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => setDark(darkness.matches);
setDark(darkness.matches);
document.title = `Perdure report: ${report.journal}`;
document.onkeydown = onShortcut;
byId("verdict").textContent = report.verdict;
byId("verdict").className = report.findings[0]?.level === "fault" ? "fault" : "quiet";
byId("about").textContent = `${report.journal}: ${number(report.total)} events over ` +
  `${duration(report.end - report.start)}, from ${utc(report.start).slice(0, 19)} UTC`;
byId("problems").append(...report.problems.map((text) => make("p", { className: "fault" }, text)));
setUpTimeline();
setUpFindings();
setUpEvents();
byId("point").append(...report.states.map(({ title }) => make("option", {}, title)));
byId("point").onchange = drawState;
drawState();
