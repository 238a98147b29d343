// Draws each run's timeline from the data beside it, and keeps a live page up to date.
// Names are only ever set as text, so markup in them has no effect.
"use strict";

/** @typedef {number[][]} Points A time in milliseconds, then values that hold until the next. */
/** @typedef {[number, string, string, string | null, string | null]} Happening Time, lane, text, group, workload. */
/**
 * @typedef {object} Run
 * @property {number} length
 * @property {{id: string, kind: string, fromMs: number, toMs: number | null}[]} faults
 * @property {[number, string][]} failures
 * @property {Happening[]} events
 * @property {number} eventsLeftOut
 * @property {Record<string, Points>} sizes The target and the Ready Nodes, by group.
 * @property {Record<string, Points>} pending By workload.
 * @property {Record<string, Points>} costs By group.
 * @property {Record<string, Points>} loads The load, what was served, the replicas and the ready pods.
 */
/** @typedef {{window: [number, number] | null, filter: string, unfolded: Set<string>}} View */
/** @typedef {{run: Run, view: View, from: number, to: number, zoom: (from: number, to: number) => void}} Scene */
/** @typedef {{name: string, colour: string, points: Points, column: number, isLine?: boolean}} Curve */

const LANES = ["pods", "decisions", "cloud", "nodes", "scheduling"];
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 86400];
const SHORTEST_WINDOW = 1000;
const MOST_FAULTS = 12;
const MOST_ROWS = 200;
/** How many groups, and how many workloads, have their plots unfolded. */
const MOST_UNFOLDED = 4;
const MOST_FOLDED = 100;
const RELOAD_EVERY = 2000;

/** What the reader has chosen, by the id of the run. It outlasts a live page's reloads.
 * @type {Map<string, View>} */
const views = new Map();
let isDragging = false;

/**
 * @template {Element} E
 * @param {E} made
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, attributes?: Record<string, string | number>, ...children: (Node | string)[]) => HTMLElementTagNameMap[K]} */
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {number} millis */
function clock(millis) {
  const seconds = Math.floor(millis / 1000);
  const parts = [[Math.floor(seconds / 3600), "h"], [Math.floor(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  return parts.filter(([count]) => count).map((part) => part.join("")).join("") || "0s";
}

/** @param {number} value */
const rounded = (value) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

/** Adds up one column of several series.
 * @param {Points[]} all
 * @param {number} column
 * @returns {Points} */
function sum(all, column) {
  const changes = all.flatMap((points) =>
    points.map((point, index) => [point[0], point[column] - (index ? points[index - 1][column] : 0)]));
  changes.sort((a, b) => a[0] - b[0]);
  /** @type {Points} */
  const totals = [];
  let total = 0;
  for (const [at, change] of changes) {
    total += change;
    if (totals.at(-1)?.[0] === at) totals.pop();
    totals.push([at, Math.round(total * 1e6) / 1e6]);
  }
  return totals;
}

/** @type {(curve: Curve, at: number) => number} */
const valueAt = ({ points, column }, at) => points.findLast((point) => point[0] <= at)?.[column] ?? 0;

/** A drawing with a time axis, the faults and the failures. Dragging across it zooms.
 * @param {Scene} scene
 * @param {{width: number, height: number, left: number, label: string}} size */
function frame({ run, from, to, zoom }, { width, height, left, label }) {
  const right = width - 20;
  /** @param {number} at */
  const x = (at) => left + ((right - left) * (Math.min(Math.max(at, from), to) - from)) / (to - from);
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height + 18}`, role: "img", "aria-label": label });
  const step = 1000 * (TICK_SECONDS.find((it) => (to - from) / it / 1000 < width / 75) ?? (to - from) / 6000);
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) {
    drawing.append(
      svg("line", { x1: x(at), x2: x(at), y1: 0, y2: height + 3 }),
      svg("text", { x: x(at), y: height + 14, "text-anchor": "middle" }, clock(at)));
  }
  for (const fault of run.faults.slice(0, MOST_FAULTS)) {
    const [start, end] = [x(fault.fromMs), x(fault.toMs ?? to)];
    drawing.append(svg("rect", { class: "shade", x: start, width: end - start, y: 0, height }));
  }
  for (const [at] of run.failures.filter(([at]) => at >= from && at <= to)) {
    drawing.append(svg("line", { class: "fail", x1: x(at), x2: x(at), y1: 0, y2: height }));
  }

  /** @param {PointerEvent} event */
  const timeOf = (event) => {
    const box = drawing.getBoundingClientRect();
    const share = (((event.clientX - box.left) * width) / box.width - left) / (right - left);
    return from + (to - from) * Math.min(Math.max(share, 0), 1);
  };
  drawing.addEventListener("pointerdown", (down) => {
    const selection = drawing.appendChild(svg("rect", { class: "selection", y: 0, height }));
    const dragging = new AbortController();
    /** @param {PointerEvent} event */
    const span = (event) => [timeOf(down), timeOf(event)].sort((a, b) => a - b);
    /** @param {PointerEvent} event */
    const finish = (event) => {
      const [start, end] = span(event);
      dragging.abort();
      selection.remove();
      isDragging = false;
      if (event.type === "pointerup" && x(end) - x(start) > 4) zoom(start, end);
    };
    isDragging = true;
    addEventListener("pointermove", (event) => {
      const [start, end] = span(event);
      filled(selection, { x: x(start), width: x(end) - x(start) }, []);
    }, dragging);
    addEventListener("pointerup", finish, dragging);
    addEventListener("pointercancel", finish, dragging);
  });
  return { drawing, x, right, timeOf };
}

/** @type {(scene: Scene, title: string, curves: Curve[]) => HTMLElement} */
function plot(scene, title, curves) {
  const [height, left, top] = [84, 40, 6];
  const { drawing, x, right, timeOf } = frame(scene, { width: 500, height, left, label: title });
  // Each pixel keeps its highest value and its last, so that a short peak stays visible.
  const columns = curves.map((curve) => {
    const first = valueAt(curve, scene.from);
    const pixels = new Map([[left, [first, first]]]);
    for (const point of curve.points.filter(([at]) => at > scene.from && at <= scene.to)) {
      const [pixel, value] = [Math.round(x(point[0])), point[curve.column]];
      pixels.set(pixel, [Math.max(pixels.get(pixel)?.[0] ?? 0, value), value]);
    }
    return [...pixels];
  });
  const most = Math.max(...columns.flat().map(([, [peak]]) => peak)) || 1;
  /** @param {number} value */
  const y = (value) => (height - ((height - top) * value) / most).toFixed(1);
  curves.forEach((curve, index) => {
    const steps = columns[index].map(([pixel, [peak, last]]) => `H${pixel}V${y(peak)}V${y(last)}`);
    const outline = `M${left} ${y(valueAt(curve, scene.from))}${steps.join("")}H${right}`;
    if (!curve.isLine) drawing.append(svg("path", { class: `area ${curve.colour}`, d: `${outline}V${height}H${left}Z` }));
    if (curve.isLine || curves.length === 1) drawing.append(svg("path", { class: `line ${curve.colour}`, d: outline }));
  });
  drawing.append(
    svg("line", { x1: left, x2: right, y1: height, y2: height }),
    svg("text", { x: left - 4, y: top + 4, "text-anchor": "end" }, rounded(most)),
    svg("text", { x: left - 4, y: height, "text-anchor": "end" }, "0"));

  const legends = curves.map((curve) => html("span", { class: curve.colour }, curve.name));
  const when = html("span", { class: "dim" });
  /** @param {number | null} at */
  const read = (at) => {
    when.textContent = at === null ? "" : `at ${clock(at)}`;
    curves.forEach((curve, index) => {
      legends[index].textContent = at === null ? curve.name : `${curve.name} ${rounded(valueAt(curve, at))}`;
    });
  };
  drawing.addEventListener("pointermove", (event) => read(timeOf(event)));
  drawing.addEventListener("pointerleave", () => read(null));
  return html("figure", {}, html("figcaption", { title }, title, ...legends, when), drawing);
}

/** The faults, and a lane of marks for each kind of event.
 * @type {(scene: Scene, events: Happening[]) => SVGElement} */
function lanes(scene, events) {
  const { run, from, to } = scene;
  const faults = run.faults.filter((it) => it.fromMs <= to && (it.toMs ?? to) >= from).slice(0, MOST_FAULTS);
  const [top, left] = [16 + 16 * faults.length, 72];
  const size = { width: 1030, height: top + 18 * LANES.length, left, label: "Faults and events; the table below lists them" };
  const { drawing, x, right } = frame(scene, size);
  /** @type {(at: number, y: number, text: string, kind: string) => SVGElement} */
  const beside = (at, y, text, kind) => {
    const isLate = x(at) > 800;
    return svg("text", { class: kind, x: x(at) + (isLate ? -5 : 5), y, "text-anchor": isLate ? "end" : "start" }, text);
  };
  for (const [at, rule] of run.failures.slice(0, 1)) {
    if (at >= from && at <= to) drawing.append(beside(at, 11, rule, "fail"));
  }
  faults.forEach((fault, index) => {
    const [y, width] = [16 + 16 * index, Math.max(x(fault.toMs ?? to) - x(fault.fromMs), 3)];
    const text = fault.id.startsWith(fault.kind) ? fault.kind : `${fault.kind} (${fault.id})`;
    drawing.append(svg("rect", { class: "span", x: x(fault.fromMs), y, width, height: 14 }), beside(fault.fromMs, y + 11, text, "name"));
    if (index === 0) drawing.append(svg("text", { x: 0, y: y + 11 }, "faults"));
  });
  LANES.forEach((lane, index) => {
    const y = top + 18 * index + 9;
    const row = svg("g", { class: `lane ${lane}` }, svg("text", { x: 0, y: y + 4 }, lane), svg("line", { x1: left, x2: right, y1: y, y2: y }));
    /** @type {Happening[][]} */
    const clusters = [];
    for (const event of events.filter((it) => it[1] === lane)) {
      const last = clusters.at(-1);
      if (last && x(event[0]) - x(last[0][0]) < 7) last.push(event);
      else clusters.push([event]);
    }
    for (const cluster of clusters) {
      const lines = cluster.slice(0, 6).map(([at, , text]) => `${clock(at)}  ${text}`);
      if (cluster.length > lines.length) lines.push(`and ${cluster.length - lines.length} more`);
      row.append(svg("circle", { cx: x(cluster[0][0]), cy: y, r: 4 }, svg("title", {}, lines.join("\n"))));
    }
    drawing.append(row);
  });
  return drawing;
}

/** A section whose content is made only once it is unfolded.
 * @type {(view: View, key: string, summary: string, content: () => Node[]) => HTMLElement} */
function folded(view, key, summary, content) {
  const section = html("details", { "data-fold": key }, html("summary", {}, summary));
  const fill = () => {
    if (section.open && section.childElementCount === 1) section.append(...content());
  };
  section.open = view.unfolded.has(key);
  section.addEventListener("toggle", () => {
    if (section.open) view.unfolded.add(key);
    else view.unfolded.delete(key);
    fill();
  });
  fill();
  return section;
}

/** The plots of the busiest groups or workloads, and the rest folded away.
 * @type {(scene: Scene, kind: string, all: Record<string, Points>, draw: (name: string) => HTMLElement[]) => Node[]} */
function busiestFirst(scene, kind, all, draw) {
  /** @param {string} name */
  const changes = (name) => all[name].filter(([at]) => at > Math.max(scene.from, 100) && at <= scene.to).length;
  const ranked = Object.keys(all).map((name) => ({ name, count: changes(name) })).sort((a, b) => b.count - a.count);
  const busy = ranked.filter((it) => it.count > 0).slice(0, MOST_UNFOLDED).length;
  /** @param {{name: string}[]} some */
  const grid = (some) => html("div", { class: "plots" }, ...some.flatMap((it) => draw(it.name)));
  const rest = ranked.slice(busy);
  const summary = `${busy ? "Quieter" : "Quiet"} ${kind} (${rest.length})`;
  const folds = rest.length ? [folded(scene.view, kind, summary, () => [grid(rest.slice(0, MOST_FOLDED))])] : [];
  return [grid(ranked.slice(0, busy)), ...folds];
}

/** @type {(scene: Scene) => Node[]} */
function plots(scene) {
  const { run, view } = scene;
  const [, kind, name] = view.filter.match(/^(group|workload):(.*)$/s) ?? [];
  /** @type {(all: Record<string, Points>, of: string) => Points[]} */
  const chosen = (all, of) => Object.entries(all).filter(([key]) => kind !== of || key === name).map(([, points]) => points);
  /** @type {(title: string, sizes: Points[]) => HTMLElement} */
  const nodes = (title, sizes) => plot(scene, title, [
    { name: "Ready", colour: "nodes", points: sum(sizes, 2), column: 1 },
    { name: "target", colour: "decisions", points: sum(sizes, 1), column: 1, isLine: true }]);
  /** @param {string} workload */
  const load = (workload) => [
    plot(scene, `Load of ${workload}`, [
      { name: "served", colour: "nodes", points: run.loads[workload], column: 2 },
      { name: "load", colour: "decisions", points: run.loads[workload], column: 1, isLine: true }]),
    plot(scene, `Pods of ${workload}`, [
      { name: "ready", colour: "nodes", points: run.loads[workload], column: 4 },
      { name: "replicas", colour: "decisions", points: run.loads[workload], column: 3, isLine: true }])];
  /** @type {(title: string, of: string) => string} */
  const titled = (title, of) => (kind === of ? `${title} of ${name}` : title);

  const main = [
    plot(scene, titled("Pending pods", "workload"), [{ name: "", colour: "pods", points: sum(chosen(run.pending, "workload"), 1), column: 1 }]),
    plot(scene, titled("Cost", "group"), [{ name: "$ an hour", colour: "cloud", points: sum(chosen(run.costs, "group"), 1), column: 1 }]),
    nodes(titled("Nodes", "group"), chosen(run.sizes, "group"))];
  const loads = chosen(run.loads, "workload");
  if (kind === "workload" && loads.length) main.push(...load(name));
  else if (loads.length) {
    const unserved = loads.map((points) => points.map(([at, offered, served]) => [at, offered - served]));
    main.push(plot(scene, "Load unserved", [{ name: "all workloads", colour: "fail", points: sum(unserved, 1), column: 1 }]));
  }
  const grid = html("div", { class: "plots" }, ...main);
  if (kind) return [grid];
  const groups = Object.keys(run.sizes).length > 1 ? busiestFirst(scene, "groups", run.sizes, (it) => [nodes(it, [run.sizes[it]])]) : [];
  const workloads = Object.keys(run.loads).length
    ? [folded(view, "loads", `Workloads with a load (${loads.length})`, () => busiestFirst(scene, "workloads", run.loads, load))]
    : [];
  return [grid, ...groups, ...workloads];
}

/** @type {(scene: Scene, redraw: () => void) => HTMLElement} */
function controls({ run, view, from, to, zoom }, redraw) {
  /** @type {(label: string, kind: string, names: (string | null)[]) => HTMLElement} */
  const choices = (label, kind, names) => html("optgroup", { label },
    ...[...new Set(names)].filter((name) => name !== null).sort().map((name) => html("option", { value: `${kind}:${name}` }, name)));
  const filter = html("select", { "aria-label": "Show only" },
    html("option", { value: "" }, "All groups and workloads"),
    choices("Groups", "group", Object.keys(run.sizes)),
    choices("Workloads", "workload", [...Object.keys(run.pending), ...Object.keys(run.loads), ...run.events.map((it) => it[4])]));
  filter.value = view.filter;
  filter.addEventListener("change", () => {
    view.filter = filter.value;
    // A live page stands still while the list has the focus.
    if (document.body.hasAttribute("data-live")) filter.blur();
    redraw();
  });
  /** @type {(label: string, start: number, end: number, isOff: boolean) => HTMLElement} */
  const button = (label, start, end, isOff) => {
    const made = html("button", {}, label);
    made.disabled = isOff;
    made.addEventListener("click", () => zoom(start, end));
    return made;
  };
  const half = (to - from) / 2;
  const [back, ahead] = [Math.min(half, from), Math.min(half, run.length - to)];
  return html("div", { class: "controls" }, filter,
    button("Zoom in", from + half / 2, to - half / 2, half < SHORTEST_WINDOW),
    button("Zoom out", from - half, to + half, !view.window),
    button("Earlier", from - back, to - back, back <= 0),
    button("Later", from + ahead, to + ahead, ahead <= 0),
    button("Whole run", 0, run.length, !view.window),
    html("span", { class: "dim window" }, `${clock(from)} to ${clock(to)}. Drag across a plot to zoom.`));
}

/** Draws the timeline of one run, and again whenever the reader zooms or filters.
 * @param {Element} body */
function show(body) {
  const holder = body.querySelector(".timeline");
  const data = holder?.querySelector("script");
  if (!holder || !data) return;
  /** @type {Run} */
  const run = JSON.parse(data.text);
  const view = views.get(body.id) ?? { window: null, filter: "", unfolded: new Set() };
  views.set(body.id, view);
  /** @type {Scene["zoom"]} */
  const zoom = (start, end) => {
    const from = Math.max(Math.min(start, run.length - SHORTEST_WINDOW), 0);
    const to = Math.min(Math.max(end, from + SHORTEST_WINDOW), run.length);
    view.window = from === 0 && to === run.length ? null : [from, to];
    draw();
  };
  const draw = () => {
    const [from, to] = view.window ?? [0, run.length];
    const scene = { run, view, from, to, zoom };
    const events = run.events.filter(([at, , , group, workload]) =>
      at >= from && at <= to && ["", `group:${group}`, `workload:${workload}`].includes(view.filter));
    const table = () => {
      const rows = events.slice(0, MOST_ROWS).map(([at, lane, text]) =>
        html("tr", {}, html("td", {}, clock(at)), html("td", { class: lane }, lane), html("td", {}, text)));
      const remarks = [
        events.length > MOST_ROWS ? `These are the first ${MOST_ROWS}; zoom in or filter for the rest.` : "",
        run.eventsLeftOut ? `${run.eventsLeftOut} more events are in report.json.` : ""];
      return [html("table", { class: "events" }, ...rows), html("p", { class: "dim" }, remarks.join(" "))];
    };
    const focused = [...holder.querySelectorAll(".controls > *")].findIndex((it) => it === document.activeElement);
    const bar = controls(scene, draw);
    holder.replaceChildren(bar, lanes(scene, events), ...plots(scene), folded(view, "events", `What happened (${events.length})`, table));
    const control = bar.children[focused];
    if (control instanceof HTMLElement) control.focus({ preventScroll: true });
  };
  for (const button of body.querySelectorAll("[data-zoom-from]")) {
    button.addEventListener("click", () => {
      view.unfolded.add("events");
      zoom(Number(button.getAttribute("data-zoom-from")), run.length);
      holder.scrollIntoView();
    });
  }
  draw();
}

/** A run is drawn when it is first unfolded, as a page may have a thousand. */
function showRuns() {
  for (const run of document.querySelectorAll("details.run")) {
    const showIfOpen = () => {
      if (run.hasAttribute("open") && run.lastElementChild) show(run.lastElementChild);
    };
    run.addEventListener("toggle", showIfOpen);
    showIfOpen();
  }
}

function unfoldLinkedRun() {
  document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
}

async function reload() {
  try {
    const answer = await fetch(location.href);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    const isBusy = isDragging || document.activeElement instanceof HTMLSelectElement;
    if (fresh && !isBusy) {
      const sections = "main details:not([data-fold])";
      const wereOpen = [...document.querySelectorAll(sections)].map((it) => it.hasAttribute("open"));
      const scrolled = scrollY;
      document.querySelector("main")?.replaceWith(fresh);
      document.querySelectorAll(sections).forEach((it, index) => it.toggleAttribute("open", wereOpen[index] ?? it.hasAttribute("open")));
      showRuns();
      scrollTo(scrollX, scrolled);
    }
  } catch {
    document.getElementById("live")?.replaceChildren("nodelab does not answer");
  }
  setTimeout(reload, RELOAD_EVERY);
}

addEventListener("hashchange", unfoldLinkedRun);
unfoldLinkedRun();
showRuns();
if (document.body.hasAttribute("data-live")) setTimeout(reload, RELOAD_EVERY);
