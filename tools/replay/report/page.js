// The header, the theme and the keys. This comes last, and starts the rest.

const THEME_KEY = "perdure-theme";

// Some browsers give a local file no storage. The choice then lasts as long as the tab.
function savedTheme(theme) {
  if (theme) window.name = `${THEME_KEY}=${theme}`;
  try {
    if (theme) localStorage.setItem(THEME_KEY, theme);
    return localStorage.getItem(THEME_KEY);
  } catch {
    return window.name.split(`${THEME_KEY}=`)[1];
  }
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const draw = () => {
    const isDark = (savedTheme() ?? (system.matches ? "dark" : "light")) === "dark";
    document.documentElement.classList.toggle("dark", isDark);
    byId("theme").textContent = isDark ? "Light mode" : "Dark mode";
    byId("theme").onclick = () => {
      savedTheme(isDark ? "light" : "dark");
      draw();
    };
  };
  system.onchange = draw;
  draw();
}

function onShortcut(key) {
  if (key.target.matches("input, select") || key.ctrlKey || key.metaKey || key.altKey) return;
  const actions = {
    "/": () => byId("search").focus(),
    "+": () => zoomBy(2),
    "=": () => zoomBy(2),
    "-": () => zoomBy(0.5),
    0: resetZoom,
    Escape: () => go({ finding: "" }),
  };
  if (key.key in actions) {
    key.preventDefault();
    actions[key.key]();
  }
}

function setUpHeader() {
  const { start, end } = report.main;
  document.title = `Perdure report: ${report.journal}`;
  byId("verdict").textContent = report.verdict;
  byId("verdict").className = report.findings[0]?.level === "fault" ? "fault" : "quiet";
  byId("about").textContent = `${report.journal}: ${number(report.total)} events over ` +
    `${duration(end - start)}, from ${utc(start).slice(0, 19)} UTC`;
  byId("problems").append(...report.problems.map((text) => make("p", { className: "fault" }, text)));
  const sections = [...document.querySelectorAll("section:not([hidden])")];
  const title = (section) => section.querySelector("h2").textContent;
  byId("theme").before(...sections.map((section) => link(title(section), { section: section.id })));
  watch(["section"], () => sections.find(({ id }) => id === view.section)?.scrollIntoView());
}

setUpTheme();
setUpTimeline();
setUpFindings();
setUpGoodput();
setUpState();
setUpEvents();
setUpHeader();
document.onkeydown = onShortcut;
window.onhashchange = () => followAddress();
followAddress(["from", "finding", "state", "event"]);
