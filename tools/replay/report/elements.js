// The report's data, and the few helpers that turn data into elements and words.

const report = JSON.parse(document.getElementById("data").textContent);

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const number = (value) => value.toLocaleString("en");
const utc = (micros) => new Date(micros / 1000).toISOString().replace("T", " ").slice(0, 23);

// Strings among the children become text nodes, so nothing from the journal is ever markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function duration(micros) {
  const seconds = micros / 1e6;
  for (const [unit, size] of [["days", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${(seconds / size).toFixed(1)} ${unit}`;
  }
  return seconds >= 1 ? `${seconds.toFixed(1)} s` : `${(seconds * 1000).toFixed(0)} ms`;
}

// On a narrow screen a row becomes a block, and each cell shows the name of its column.
function tableRow(columns, cells) {
  const named = cells.map((content, index) => {
    const cell = make("td", {}, content);
    cell.dataset.column = columns[index] ?? "";
    return cell;
  });
  return make("tr", {}, ...named);
}

function table(columns, rows) {
  const head = make("tr", {}, ...columns.map((name) => make("th", {}, name)));
  const body = make("tbody", {}, ...rows.map((cells) => tableRow(columns, cells)));
  return make("table", {}, make("thead", {}, head), body);
}
