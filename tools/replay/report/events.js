// The list of events.

const PAGE_ROWS = 200;
const NO_FILTER = { search: "", stream: "", row: "" };

const subjectSets = report.subjects.map((some) => new Set(some.map((s) => s.toLowerCase())));
const subjectTexts = subjectSets.map((subjects) => [...subjects].join(" "));
const events = report.events.map(([stream, position, time, kind, sentence, about]) => {
  const place = `${stream}@${position}`;
  const own = [place, kind, sentence.replaceAll('"', "")].join(" | ").toLowerCase();
  const text = `${own} | ${subjectTexts[about]}`;
  const subjects = subjectSets[about];
  return { stream, place, time, clock: utc(time), kind, sentence, text, subjects };
});
const eventsByPlace = new Map(events.map((event) => [event.place, event]));

const showEvent = (place) => go({ event: place, finding: "", ...NO_FILTER });

function eventLink(place) {
  if (!eventsByPlace.has(place)) return place;
  return link(place, { event: place }, { finding: "", ...NO_FILTER });
}

function describeMatches(first, shown, count) {
  const words = [
    count ? `${number(first + 1)} to ${number(first + shown)} of ${number(count)}.` : "No event matches.",
  ];
  if (view.event && !eventsByPlace.has(view.event)) words.unshift(`${view.event} is not on this page.`);
  if (events.length < report.total) {
    words.push(
      `This page holds ${number(events.length)} of ${number(report.total)} events: rare kinds whole,`,
      "the first and last of common ones, and those around each finding.",
      "For the rest, use perdure replay log.",
    );
  }
  return words.join(" ");
}

function drawEvents(hasChanged) {
  const { search = "", stream = "" } = view;
  if (byId("search").value !== search) byId("search").value = search;
  byId("stream").value = stream;
  const fits = searchFor(search, events);
  const matching = events.filter((event) => (!stream || event.stream === stream) && fits(event));
  const chosen = matching.indexOf(eventsByPlace.get(view.event));
  const wanted = view.row ? parseInt(view.row) || 0 : chosen - PAGE_ROWS / 4;
  const first = clamp(wanted, 0, Math.max(0, matching.length - 1));
  const rows = matching.slice(first, first + PAGE_ROWS).map((event) => {
    const place = link(event.place, { event: event.place }, { row: first });
    const row = tableRow([], [event.clock, place, event.sentence]);
    return Object.assign(row, { title: event.kind });
  });
  byId("event-rows").replaceChildren(...rows);
  byId("event-rows").closest(".panel").scrollTop = 0;
  byId("matches").textContent = describeMatches(first, rows.length, matching.length);
  for (const [id, step] of [["earlier", -PAGE_ROWS], ["later", PAGE_ROWS]]) {
    byId(id).disabled = step < 0 ? first === 0 : first + step >= matching.length;
    byId(id).onclick = () => go({ row: Math.max(0, first + step) });
  }
  const row = rows[chosen - first];
  row?.classList.add("chosen");
  if (view.event && hasChanged("event")) reveal(row ?? byId("matches"));
}

function reveal(element) {
  element.tabIndex = -1;
  element.scrollIntoView({ block: "center" });
  element.focus({ preventScroll: true });
}

function setUpEvents() {
  const [search, stream] = [byId("search"), byId("stream")];
  const fromTheTop = { event: "", row: "" };
  let isTyping = false; // Back undoes a whole search, and not one letter of it.
  search.oninput = () => {
    go({ search: search.value, ...fromTheTop }, { replace: isTyping });
    isTyping = true;
  };
  search.onchange = search.onblur = window.onpopstate = () => (isTyping = false);
  stream.append(...report.lanes.map(({ name }) => make("option", { value: name }, name)));
  stream.onchange = () => go({ stream: stream.value, ...fromTheTop });
  watch(["search", "stream", "event", "row"], drawEvents);
}
