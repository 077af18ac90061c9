// Where each job's time went.

function sharesOf({ shares }) {
  const part = ({ purpose, words, share }) => {
    const element = make("i", { className: purpose, title: words });
    element.style.flexGrow = share;
    return element;
  };
  const key = ({ purpose, words }) => make("span", {}, make("i", { className: purpose }), words);
  return [
    make("div", { className: "shares", ariaHidden: "true" }, ...shares.map(part)),
    make("p", { className: "legend" }, ...shares.map(key)),
  ];
}

function interruptionsOf({ interruptions, count }) {
  const rows = interruptions.map(({ time, cost, hosts, event, cause }) => {
    const margin = Math.max(cost, 5e6);
    const around = { from: time - margin, to: time + cost + margin, section: "timeline" };
    return [link(utc(time), around), duration(cost), hosts, eventLink(event), cause];
  });
  const list = table(["Time (UTC)", "Cost", "Host", "Event", "Interruption"], rows);
  const note = make("p", { className: "quiet" }, `The ${rows.length} costliest of ${number(count)}.`);
  const parts = [make("div", { className: "panel limited" }, list), ...(rows.length < count ? [note] : [])];
  return rows.length ? parts : [];
}

function setUpGoodput() {
  const jobs = report.goodput.map((job, index) => {
    const content = [...sharesOf(job), make("p", {}, job.slow_ranks), ...interruptionsOf(job)];
    const summary = make("summary", {}, job.headline);
    return make("details", { className: "panel job", open: index === 0 }, summary, ...content);
  });
  byId("goodput").append(...jobs);
  byId("goodput").hidden = !jobs.length;
}
