// The state of the streams at a point in time.

// Tables with a row that is known by `suspect` come first, and that row is marked and leads.
function stateTables({ values, tables }, suspect) {
  const isSuspect = (cells) => Boolean(suspect) && cells[0] === suspect;
  const suspectsFirst = (items, test) => [...items.filter(test), ...items.filter((item) => !test(item))];
  const parts = suspectsFirst(tables, ({ rows }) => rows.some(isSuspect)).flatMap((each) => {
    const { name, count, columns, rows } = each;
    const extent = rows.length < count ? `${rows.length} of ${number(count)}` : count;
    const element = table(columns, suspectsFirst(rows, isSuspect));
    if (rows.some(isSuspect)) element.tBodies[0].rows[0].className = "suspect";
    return [make("h3", {}, `${name} (${extent})`), element];
  });
  return values.length ? [...parts, make("h3", {}, "other values"), table(["Name", "Value"], values)] : parts;
}

const statesAt = (point) => point.states.map((index) => report.states[index]);

function drawState() {
  const index = report.points[view.state] ? Number(view.state) : 0;
  byId("point").selectedIndex = index;
  const streams = statesAt(report.points[index]).map((state) =>
    make("details", { className: "panel" }, make("summary", {}, state.title), ...stateTables(state)));
  if (streams.length === 1) streams[0].open = true;
  byId("streams").replaceChildren(...streams);
}

function setUpState() {
  byId("point").append(...report.points.map(({ title }) => make("option", {}, title)));
  byId("point").onchange = () => go({ state: byId("point").selectedIndex });
  watch(["state"], drawState);
}
