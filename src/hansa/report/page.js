// Draws the figures that report.cc put in the page. Users' text only ever becomes text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f6fde", "#e8762c", "#1d9e74", "#d6455d", "#8a5cd6", "#17a2b8", "#c9a011",
  "#d964b4", "#8c6a4f", "#74a82e", "#5a6b8c", "#a7aebb"];
const SHOWN_AT_FIRST = 10;
// The places in a point of a curve.
const AXES = { Round: 0, Time: 1, Bytes: 2 };
const [MEAN, LOW, HIGH] = [3, 4, 5];

const groups = data.groups.map((group, index) => ({
  ...group, colour: COLOURS[index % COLOURS.length], shown: index < SHOWN_AT_FIRST,
}));
const view = { axis: "Round", logLoss: false, labelsOf: groups.findIndex((g) => "survey" in g) };
const shown = () => groups.filter((group) => group.shown);
const distinct = (items) => [...new Set(items)];

// Elements

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => html("p", { class: "note" }, text);
const faint = (text) => html("span", { class: "faint" }, text);
const card = (title, ...body) =>
  html("div", { class: "card" }, title ? html("h3", {}, title) : null, ...body);
const named = ({ name, colour }) => html("span", { class: "named" },
  html("span", { class: "swatch", style: `background: ${colour}` }), name);
const legend = (items) => html("div", { class: "legend" }, items.map(named));

function table(header, rows, kind = false) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "scroll" },
    html("table", { class: kind }, row("th", header), rows.map((cells) => row("td", cells))));
}

function section(id, title, controls, ...body) {
  document.getElementById(id).replaceChildren(
    html("div", { class: "heading" }, html("h2", {}, title), controls),
    ...body.flat().filter((part) => part !== null));
}

const tip = document.getElementById("tip");
function showTip(event, rows) {
  tip.replaceChildren(...rows.map((cells) =>
    html("div", {}, cells.map((cell) => html("span", {}, cell)))));
  tip.hidden = false;
  const left = event.clientX + 14;
  const fits = left + tip.offsetWidth < innerWidth;
  tip.style.left = `${fits ? left : Math.max(0, event.clientX - 14 - tip.offsetWidth)}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight))}px`;
}
const hideTip = () => { tip.hidden = true; };

// Numbers

function number(value, digits = 4) {
  if (value === null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) {
    return Number(value.toPrecision(Math.min(digits, 3))).toExponential();
  }
  return value.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 0 }
    : { maximumSignificantDigits: digits });
}
function withUnit(value, units) {
  const [size, name] = units.filter(([from]) => from <= Math.abs(value)).pop() ?? units[0];
  return `${number(value / size, 3)} ${name}`;
}
const TIME_UNITS = [[1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"]];
const BYTE_UNITS = [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"], [1e12, "TB"]];
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// How a quantity is written: `full` on its own, and `tick` on an axis.
const PLAIN = { full: number, tick: (value) => number(value, 6) };
const WHOLE = { full: (value) => number(Math.round(value)), tick: number, leastStep: 1 };
const PERCENT = {
  full: (value) => `${(100 * value).toFixed(2)}%`, tick: (value) => `${number(100 * value)}%`,
  range: [0, 1],
};
const inUnits = (units) => ({ full: (value) => withUnit(value, units), units });
const TIME = inUnits(TIME_UNITS);
const BYTES = inUnits(BYTE_UNITS);
const AXIS_KINDS = { Round: WHOLE, Time: TIME, Bytes: BYTES };

function kindOf(metric) {
  if (metric.endsWith("accuracy")) return PERCENT;
  if (metric.startsWith("bytes")) return BYTES;
  return metric.endsWith("seconds") ? TIME : PLAIN;
}
function titleOf(metric) {
  if (metric === "seconds") return "Time of a round";
  return metric.charAt(0).toUpperCase() + metric.slice(1).replaceAll("_", " ");
}

// Charts

// Maps values between `least` and `most` to places between `from` and `to`, and picks the ticks.
function scale(kind, [least, most], [from, to], { log = false, widen = false } = {}) {
  const ticks = [];
  if (log && least > 0 && most / least > 3) {
    const decades = Math.log10(most / least);
    const stride = Math.ceil(decades / 6);
    for (let power = Math.floor(Math.log10(least)); 10 ** power <= most; power += stride) {
      for (const times of decades < 2.5 ? [1, 2, 5] : [1]) {
        const value = times * 10 ** power;
        if (value >= least && value <= most) ticks.push([value, PLAIN.tick(value)]);
      }
    }
    const at = (value) => from + (to - from) * Math.log10(Math.max(value, least) / least) / decades;
    return { at, ticks };
  }
  if (most - least <= 1e-6 * Math.abs(most)) {
    const margin = kind.leastStep ?? (Math.abs(most) / 10 || 1);
    [least, most] = [least >= 0 ? Math.max(0, least - margin) : least - margin, most + margin];
  }
  if (kind.range && least >= kind.range[0] - 0.5 && most <= kind.range[1] + 1) {
    [least, most] = [Math.max(least, kind.range[0]), Math.min(most, kind.range[1])];
  }
  const [unit, name] = kind.units?.filter(([size]) => 2 * size <= most).pop() ??
    kind.units?.[0] ?? [1, null];
  const rough = (most - least) / unit / 5.5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * Math.max(kind.leastStep ?? 0,
    power * [1, 2, 5, 10].find((times) => times * power >= rough));
  if (widen) [least, most] = [Math.floor(least / step) * step, Math.ceil(most / step) * step];
  for (let count = Math.ceil(least / step - 1e-9); count <= most / step + 1e-9; ++count) {
    const value = count * step + 0;
    ticks.push([value, name ? `${number(value / unit)} ${name}` : kind.tick(value)]);
  }
  return { at: (value) => from + (to - from) * (value - least) / (most - least), ticks };
}

function extent(values) {
  return values.reduce(([least, most], value) => [Math.min(least, value), Math.max(most, value)],
    [Infinity, -Infinity]);
}

const MARGIN = { left: 56, right: 14, top: 8, bottom: 38 };

function frame(title, width, height, x, y, xTitle) {
  const bottom = height - MARGIN.bottom;
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    y.ticks.flatMap(([value, text]) => [
      svg("line", { class: "rule", x1: MARGIN.left, x2: width - MARGIN.right,
        y1: y.at(value), y2: y.at(value) }),
      svg("text", { x: MARGIN.left - 8, y: y.at(value) + 4, "text-anchor": "end" }, text)]),
    x.ticks.map(([value, text]) =>
      svg("text", { x: x.at(value), y: bottom + 17, "text-anchor": "middle" }, text)),
    svg("text", { x: (width + MARGIN.left) / 2, y: height - 3, "text-anchor": "middle" }, xTitle));
}

// Each series has a name, a colour, and points [x, mean, low, high] in the order of x.
function lineChart({ title, series, xKind, xTitle, yKind, log = false, width = 540, height = 250 }) {
  const points = series.flatMap((one) => one.points);
  if (points.length === 0) return card(title, note("None of the chosen runs has it."));
  const means = extent(points.map((point) => point[1]));
  const [low, high] = extent(points.flatMap((point) => point.slice(1)));
  // A band is symmetric, and may reach below what the quantity can be.
  const least = low > 0 || means[0] < 0 ? low : log ? means[0] : 0;
  const bottom = height - MARGIN.bottom;
  const x = scale(xKind, [0, extent(points.map((point) => point[0]))[1]],
    [MARGIN.left, width - MARGIN.right]);
  const y = scale(yKind, [least, high], [bottom, MARGIN.top], { log, widen: true });
  const place = (point, field) => `${x.at(point[0]).toFixed(1)},` +
    Math.min(bottom, Math.max(MARGIN.top, y.at(point[field]))).toFixed(1);

  const chart = frame(title, width, height, x, y, xTitle);
  for (const { points: own, colour } of series) {
    if (own.every((point) => point[2] === point[3])) continue;
    const outline = [...own.map((p) => place(p, 3)), ...own.map((p) => place(p, 2)).reverse()];
    chart.append(svg("polygon", { class: "band", fill: colour, points: outline.join(" ") }));
  }
  for (const { points: own, colour } of series) {
    chart.append(svg("polyline",
      { class: "curve", stroke: colour, points: own.map((point) => place(point, 1)).join(" ") }));
    for (const point of own.length <= 12 ? own : []) {
      chart.append(svg("circle", { cx: x.at(point[0]), cy: y.at(point[1]), r: 2.5, fill: colour }));
    }
  }

  const cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: bottom, display: "none" });
  const pointermove = (event) => {
    const box = chart.getBoundingClientRect();
    const across = (event.clientX - box.left) * width / box.width;
    const gap = (point) => Math.abs(x.at(point[0]) - across);
    const nearest = (among) => among.reduce((a, b) => (gap(b) < gap(a) ? b : a));
    const at = nearest(points)[0];
    fill(cursor, { x1: x.at(at), x2: x.at(at), display: "inline" }, []);
    showTip(event, [[faint(`${xTitle}: ${xKind.full(at)}`)], ...series.slice(0, 20).map((one) => {
      const [own, mean, from, to] = nearest(one.points);
      return [named(one), [yKind.full(mean),
        faint(from < to ? ` (${yKind.full(from)} to ${yKind.full(to)})` : ""),
        faint(own === at ? "" : ` at ${xKind.full(own)}`)]];
    })]);
  };
  const pointerleave = () => { cursor.setAttribute("display", "none"); hideTip(); };
  return card(title, fill(chart, { pointermove, pointerleave }, [cursor]));
}

function metricChart(metric, size = {}) {
  const fits = (group) => Object.hasOwn(group.metrics, metric) &&
    (view.axis === "Round" || total(group, view.axis) > 0);
  const series = shown().filter(fits).map((group) => ({
    ...group,
    points: group.metrics[metric].points
      .map((point) => [point[AXES[view.axis]], point[MEAN], point[LOW], point[HIGH]])
      .filter((point) => !point.includes(null)),
  })).filter((one) => one.points.length > 0);
  const xTitle = { Round: "Round", Time: "Training time", Bytes: "Bytes up and down" }[view.axis];
  return lineChart({ title: titleOf(metric), series, xKind: AXIS_KINDS[view.axis], xTitle,
    yKind: kindOf(metric), log: view.logLoss && metric.endsWith("loss"), ...size });
}

// Sections

const allMetrics = distinct(groups.flatMap((group) => Object.keys(group.metrics)));
const mainMetrics = ["test", "validation", "train"]
  .flatMap((split) => [`${split}_accuracy`, `${split}_loss`])
  .filter((metric) => allMetrics.includes(metric));
const total = (group, axis) => group.metrics.seconds?.points.at(-1)[AXES[axis]] ?? 0;

function finalCell(group, metric, best) {
  const last = group.metrics[metric];
  if (!last) return "–";
  const { full } = kindOf(metric);
  const deviation = kindOf(metric) === PERCENT ? (100 * last.deviation).toFixed(2)
    : number(last.deviation, 2);
  return html("span", { class: last.mean === best && "best" },
    full(last.mean), faint(last.count > 1 ? ` ± ${deviation}` : ""),
    faint(last.count < group.runs ? ` from ${counted(last.count, "seed")}` : ""),
    faint(last.first_round < last.round
      ? ` in rounds ${number(last.first_round)} to ${number(last.round)}`
      : last.round < group.rounds ? ` in round ${number(last.round)}` : ""));
}

function drawRuns() {
  const heldOut = mainMetrics.filter((metric) => !metric.startsWith("train"));
  const metrics = [...(heldOut.length > 0 ? heldOut : mainMetrics),
    ...allMetrics.filter((metric) => metric === "epsilon")];
  const best = metrics.map((metric) => {
    const values = groups.flatMap((group) => group.metrics[metric]?.mean ?? []);
    if (values.length < 2 || metric === "epsilon") return undefined;
    return extent(values)[metric.endsWith("accuracy") ? 1 : 0];
  });
  const rows = groups.map((group) => [
    html("label", {}, html("input", {
      type: "checkbox", checked: group.shown, style: `accent-color: ${group.colour}`,
      change: (event) => { group.shown = event.target.checked; drawCharts(); },
    }), group.name),
    number(group.runs),
    [number(group.rounds), faint(group.finished ? "" : " so far")],
    ...metrics.map((metric, index) => finalCell(group, metric, best[index])),
    group.metrics.seconds ? TIME.full(total(group, "Time")) : "–",
    total(group, "Bytes") > 0 ? BYTES.full(total(group, "Bytes")) : "–",
  ]);
  document.getElementById("runs").replaceChildren(card(null,
    table(["Run", "Seeds", "Rounds", ...metrics.map(titleOf), "Time", "Bytes"], rows),
    ...distinct(groups.map((group) => group.best).filter(Boolean)).map((column) =>
      note(`A run that kept the model with the best ${column} has that model's figures here.`)),
    groups.length > SHOWN_AT_FIRST
      ? note(`The charts start with the first ${SHOWN_AT_FIRST}. Tick others to add them.`) : null));
}

function drawCurves() {
  if (mainMetrics.length === 0) return;
  const axes = Object.keys(AXES).filter((axis) =>
    axis === "Round" || groups.some((group) => total(group, axis) > 0));
  const controls = html("div", { class: "controls" },
    html("label", {}, html("input", {
      type: "checkbox", checked: view.logLoss,
      change: (event) => { view.logLoss = event.target.checked; drawCharts(); },
    }), "Logarithmic loss"),
    html("div", { class: "choice" }, axes.map((axis) => html("button", {
      "aria-pressed": String(axis === view.axis), click: () => { view.axis = axis; drawCharts(); },
    }, axis))));
  const remarks = [
    groups.some((group) => group.runs > 1) &&
      "A line is the mean over seeds, and its band and ± are one standard deviation.",
    groups.some((group) => group.rounds >
      (group.metrics.seconds ?? group.metrics.epsilon)?.points.length) &&
      "In a long run, a point is the mean of neighbouring rounds, and the band spans their range.",
  ].filter(Boolean);
  section("curves", "Learning curves", controls,
    html("div", { class: "grid" }, mainMetrics.map((metric) => metricChart(metric))),
    groups.length > 1 ? legend(shown()) : null,
    remarks.length > 0 ? note(remarks.join(" ")) : null);
}

const SPLITS = new Map([["test", "on each client's test examples"],
  ["validation", "on each held-out client"], ["own_data", "on each training client's own examples"],
  ["train", "of each client while it trained"]]);

function clientCards(split, metric) {
  const members = shown().filter((group) => group.clients[split]?.metric === metric);
  const { full } = kindOf(metric);
  const series = members.map((group) => ({
    ...group,
    points: group.clients[split].percentiles.map((value, at) => [at / 100, value, value, value]),
  }));
  const rows = members.map((group) => {
    const { count, round, percentiles } = group.clients[split];
    return [named(group), html("span", { title: `In round ${round}` }, number(count)),
      ...[10, 50, 90].map((percent) => full(percentiles[percent]))];
  });
  const worst = members.slice(0, 3).map((group) => note(
    members.length > 1 ? named({ ...group, name: "" }) : "", "Worst clients: ",
    ...group.clients[split].worst.flatMap(({ id, value }, index) =>
      [index > 0 ? ", " : "", html("code", { class: "named" }, id), `\u00a0(${full(value)})`])));
  return html("div", { class: "grid" },
    lineChart({ title: `${titleOf(metric)} ${SPLITS.get(split) ?? split}`, series,
      xKind: { ...PERCENT, full: PERCENT.tick }, xTitle: `Clients, from the lowest ${metric}`,
      yKind: kindOf(metric) }),
    card(null, table(["Run", "Clients", "10th pct.", "Median", "90th pct."], rows), worst));
}

function drawClients() {
  const kinds = distinct(shown().flatMap((group) =>
    Object.entries(group.clients).map(([split, { metric }]) => JSON.stringify([split, metric]))));
  section("clients", "Spread over clients", null, kinds.length > 0
    ? kinds.map((kind) => clientCards(...JSON.parse(kind)))
    : card(null, note("These runs have no metrics for each client. A run that finishes records them with ",
      html("code", {}, 'evaluate.per_client = "last"'), ".")));
}

function labelChart({ labels, clients }) {
  const [width, height] = [1120, 220];
  const sum = (counts) => counts.reduce((a, b) => a + b, 0);
  const main = ({ counts }) => counts.indexOf(Math.max(...counts));
  const share = (client) => client.counts[main(client)] / (sum(client.counts) || 1);
  const sorted = [...clients].sort((a, b) => main(a) - main(b) || share(b) - share(a));
  const y = scale(WHOLE, [0, Math.max(...clients.map(({ counts }) => sum(counts)))],
    [height - MARGIN.bottom, MARGIN.top], { widen: true });
  const slot = (width - MARGIN.left - MARGIN.right) / clients.length;
  const chart = frame("Labels of each client", width, height, { ticks: [] }, y,
    "Training clients, by their most frequent label");
  sorted.forEach((client, position) => {
    const x = MARGIN.left + slot * (position + 0.06);
    let below = 0;
    const bars = client.counts.flatMap((count, label) => {
      below += count;
      return count === 0 ? [] : svg("rect", { x, width: slot * 0.88, y: y.at(below),
        height: y.at(below - count) - y.at(below), fill: labels[label].colour });
    });
    const pointermove = (event) => showTip(event, [
      [html("b", { class: "named" }, client.id),
        faint(counted(client.examples, "example"))],
      ...client.counts.flatMap((count, label) =>
        (count > 0 ? [[named(labels[label]), number(count)]] : []))]);
    chart.append(svg("g", { pointermove, pointerleave: hideTip }, bars));
    if (clients.length <= 20) {
      const room = Math.floor(slot / 7);
      chart.append(svg("text",
        { x: x + slot * 0.44, y: height - MARGIN.bottom + 15, "text-anchor": "middle" },
        client.id.length > room ? `${client.id.slice(0, room - 1)}…` : client.id));
    }
  });
  return chart;
}

function drawLabels() {
  if (view.labelsOf < 0) {
    section("labels", "Label distribution", null, card(null,
      note("These runs did not record it. A private run does so only with ",
        html("code", {}, "output.label_distribution = true"), ".")));
    return;
  }
  const group = groups[view.labelsOf];
  const { population, clients, labels: names } = data.surveys[group.survey];
  const labels = names.map((name, index) => ({ name, colour: COLOURS[index % COLOURS.length] }));
  const chooser = data.surveys.length < 2 ? null : html("select", {
    "aria-label": "Run",
    change: (event) => { view.labelsOf = Number(event.target.value); drawLabels(); },
  }, groups.flatMap((one, index) => ("survey" in one
    ? html("option", { value: index, selected: index === view.labelsOf }, one.name) : [])));
  section("labels", "Label distribution", chooser, card(null,
    labelChart({ labels, clients }), legend(labels),
    note(clients.length < population
      ? `A random ${number(clients.length)} of ${counted(population, "client")}`
      : `All ${counted(population, "client")}`, ` of ${group.name}`,
    group.runs > 1 ? ", with its first seed." : ".")));
}

function drawPrivacy() {
  if (!allMetrics.includes("epsilon")) return;
  const rows = shown().filter((group) => group.metrics.epsilon).map((group) => [
    named(group), finalCell(group, "epsilon"),
    ...["delta", "accountant"].map((key) =>
      (group.settings[`privacy.${key}`] ?? "–").replaceAll('"', ""))]);
  const exact = shown().some((group) => group.metrics.epsilon && group.metrics.seconds);
  const seeded = shown().some((group) => "privacy.seed" in group.settings);
  section("privacy", "Privacy spent", null, html("div", { class: "grid" },
    metricChart("epsilon"),
    card(null, table(["Run", "Epsilon", "Delta", "Accountant"], rows),
      note("Epsilon covers the models of one run, and runs on the same data add up. It does not " +
        "cover the test and validation examples."),
      exact ? note("A run here also has exact figures from its clients, which it does not cover " +
        "either.") : null,
      seeded ? note("With privacy.seed, whoever knows the seed can remove the noise.") : null)));
}

function drawOther() {
  const metrics = allMetrics.filter((metric) =>
    !mainMetrics.includes(metric) && metric !== "epsilon");
  const values = (metric) => shown().flatMap((group) => group.metrics[metric]?.points ?? [])
    .flatMap((point) => point.slice(MEAN));
  const varying = metrics.filter((metric) => distinct(values(metric)).length > 1);
  const constant = metrics.filter((metric) => distinct(values(metric)).length === 1)
    .map((metric) => `${metric} ${kindOf(metric).full(values(metric)[0])}`);
  section("other", "Other metrics", null, html("div", { class: "grid small" },
    varying.map((metric) => metricChart(metric, { width: 350, height: 180 }))),
    constant.length > 0 ? note(`The same in every round: ${constant.join(", ")}.`) : null);
}

function drawSettings() {
  const members = shown().filter((group) => Object.keys(group.settings).length > 0);
  const keys = distinct(members.flatMap((group) => Object.keys(group.settings)))
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const values = (key) => members.map((group) => group.settings[key] ?? "–");
  const differing = keys.filter((key) => distinct(values(key)).length > 1);
  const common = keys.filter((key) => !differing.includes(key));
  section("settings", "Settings", null,
    differing.length === 0 ? null : card(null,
      table(["Key", ...members.map(named)], differing.map((key) => [key, ...values(key)]), "text")),
    html("details", { class: "card" },
      html("summary", {}, members.length > 1 ? "Settings in common" : "All settings"),
      table(["Key", "Value"], common.map((key) => [key, values(key)[0]]), "text")));
}

function drawCharts() {
  hideTip();
  for (const draw of [drawCurves, drawClients, drawPrivacy, drawOther, drawSettings]) draw();
}

document.getElementById("subtitle").textContent =
  `${counted(groups.reduce((runs, group) => runs + group.runs, 0), "run")} · Hansa ${data.version}`;
drawRuns();
drawLabels();
drawCharts();
