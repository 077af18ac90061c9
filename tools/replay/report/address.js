// All that the reader has chosen is in the address, and the page is drawn from that alone.
// So any view can be shared, and Back brings the controls back together with what they show.

const watchers = [];
let view = {};

// Calls `draw` at the start, and whenever one of these parts of the address changes.
function watch(names, draw) {
  watchers.push({ names, draw });
}

function addressOf(parts) {
  const text = new URLSearchParams(Object.entries(parts).filter(([, value]) => value !== ""));
  return `#${text}`.replaceAll("%2F", "/").replaceAll("%40", "@").replaceAll("%3A", ":");
}

// `insisted` names parts that count as changed even if they are not, as when a link is used twice.
function followAddress(insisted = []) {
  const before = view;
  view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const hasChanged = (name) => view[name] !== before[name] || insisted.includes(name);
  for (const { names, draw } of watchers) {
    if (names.some(hasChanged)) draw(hasChanged);
  }
}

// An empty value takes a part out of the address.
function go(changes, { replace = false } = {}) {
  const address = addressOf({ ...view, section: "", ...changes });
  const isNew = !replace && address !== (location.hash || "#");
  history[isNew ? "pushState" : "replaceState"](null, "", address);
  followAddress(Object.keys(changes).filter((name) => changes[name] !== ""));
}

// Its own address holds only `changes`, which is what someone who copies it means to share.
function link(text, changes, alsoOnClick = {}) {
  const onclick = (click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey) return;
    click.preventDefault();
    go({ ...changes, ...alsoOnClick });
  };
  return make("a", { href: addressOf(changes), onclick }, text);
}
