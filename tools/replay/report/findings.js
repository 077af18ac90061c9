// The audit's findings, and the panel that leads from one to its event and its state.

const placeOf = ({ cause, stream, position }) => cause || (stream && `${stream}@${position}`);
const streamOf = (finding) => placeOf(finding).replace(/@\d+$/, "");
const levelOf = ({ level }) => make("span", { className: level.replace(" ", "-") }, level);

function eventOf(finding) {
  const event = eventsByPlace.get(placeOf(finding));
  if (!event || event.sentence === finding.message) return [];
  const role = finding.cause ? "The cause" : "The event there";
  return [make("p", {}, make("strong", {}, `${role}: `), event.sentence)];
}

function stateOf(finding) {
  const point = report.points[finding.point];
  if (!point) {
    const before = finding.cause.replace(/\d+$/, (position) => position - 1);
    const advice = `This page lacks the state just before it. Write the report with --at ${before}.`;
    return finding.cause ? [make("p", { className: "quiet" }, advice)] : [];
  }
  const all = link("all streams", { state: finding.point, section: "state" }, { finding: "" });
  const streams = [streamOf(finding), finding.stream];
  return statesAt(point).filter(({ stream }) => streams.includes(stream)).flatMap((state) => [
    make("p", {}, make("strong", {}, `${point.title}: `), `${state.title} (`, all, ")"),
    make("div", { className: "panel" }, ...stateTables(state, finding.name)),
  ]);
}

function drawInspector() {
  const [inspector, finding] = [byId("inspector"), report.findings[view.finding]];
  const rows = [...byId("finding-list").querySelectorAll("tbody tr")];
  const wasChosen = rows.find((row) => row.matches(".chosen"));
  if (!finding && inspector.contains(document.activeElement)) {
    wasChosen?.querySelector("a").focus({ preventScroll: true });
  }
  rows.forEach((row, index) => row.classList.toggle("chosen", report.findings[index] === finding));
  inspector.hidden = !finding;
  if (!finding) return;
  const { rule, message, subject, time } = finding;
  const when = time === null ? [] : [`, ${utc(time)} UTC`];
  const where = finding.stream ? [" at ", eventLink(placeOf(finding))] : [];
  byId("inspected").replaceChildren(levelOf(finding), ` ${rule}`, ...where, ...when);
  const story = subject ? [" ", make("span", { className: "quiet" }, `More: perdure replay story JOURNAL ${subject}`)] : [];
  byId("inspection").replaceChildren(make("p", {}, message, ...story), ...eventOf(finding), ...stateOf(finding));
  inspector.scrollTop = 0;
  inspector.focus({ preventScroll: true });
}

function setUpFindings() {
  const rows = report.findings.map((finding, index) => [
    levelOf(finding),
    link(finding.rule, { finding: index }),
    finding.time === null ? "" : utc(finding.time),
    eventLink(placeOf(finding)),
    finding.message,
  ]);
  const list = table(["Level", "Rule", "Time (UTC)", "Where", "Finding"], rows);
  list.tBodies[0].onclick = ({ target }) => {
    const isSelecting = !getSelection().isCollapsed;
    if (!target.closest("a") && !isSelecting) go({ finding: target.closest("tr").sectionRowIndex });
  };
  const none = make("p", {}, "The streams agree, and nothing was left unfinished.");
  byId("finding-list").append(rows.length ? list : none);
  byId("close").onclick = () => go({ finding: "" });
  watch(["finding"], drawInspector);
}
