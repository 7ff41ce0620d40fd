// Draws each figure when it comes near the screen, and all of them before printing.
const PAPER = 960, HALF_PAPER = 468;  // as in page.css
const EXPORT = 720, HALF_EXPORT = 440;  // so that the text can be read at a paper's width
const NARROW = 500;
const TOUCH = matchMedia("(any-pointer: coarse)").matches;

const figures = JSON.parse(document.getElementById("figures").textContent);
const tables = document.querySelectorAll("figure.table");
let printing = false;

const isDict = value => value?.constructor === Object;

function merged(base, changes) {
  const result = {...base};
  for (const [key, value] of Object.entries(changes)) {
    result[key] = isDict(value) && isDict(base[key]) ? merged(base[key], value) : value;
  }
  return result;
}

// The same as Figure.chosen in Python, for the values of the figure's menus.
function chosen(figure) {
  const {values, menus} = figure;
  const picked = Object.fromEntries(menus.map(menu => [menu.name, menu.value]));
  let {title, caption, data, layout} = figure;
  for (const variant of figure.variants) {
    if (!Object.entries(variant.when).every(([name, value]) => picked[name] === value)) continue;
    title = values[variant.title] ?? title;
    caption = values[variant.caption] ?? caption;
    data = [...data, ...variant.data];
    layout = merged(layout, values[variant.layout] ?? {});
  }
  data = data.map(trace => Object.fromEntries(Object.entries(trace).map(([key, at]) => [key, values[at]])));
  return JSON.parse(JSON.stringify({title, caption, data, layout}));  // plotly writes into what it is given
}

// Plotly wraps no text, so this breaks a label into lines that fit.
function wrapped({text, font}, width) {
  const most = Math.floor((width - 16) / (font.size * 0.53)), lines = [""];
  for (const word of text.split(" ")) {
    if (lines.at(-1) && `${lines.at(-1)} ${word}`.replace(/<\/?b>/g, "").length > most) lines.push(word);
    else lines[lines.length - 1] += lines.at(-1) ? ` ${word}` : word;
  }
  return lines;
}

function fitted(layout, room) {
  const width = Math.min(room, layout.width ?? room), {title} = layout;
  const lines = wrapped(title, width), more = (lines.length - 1) * Math.ceil(title.font.size * 1.3);
  layout = merged(layout, {
    width,
    height: (layout.height ?? 450) + more,
    margin: {b: (layout.margin?.b ?? 80) + more},
    title: {text: lines.join("<br>"), pad: {b: title.pad.b + more}},
  });
  if (width >= NARROW) return layout;
  for (const [name, axis] of Object.entries(layout)) {
    if (/^[xy]axis/.test(name) && axis.title) axis.title = merged(axis.title, {font: {size: 12}, standoff: 4});
  }
  const margin = {l: Math.min(layout.margin.l ?? 80, 52), r: Math.min(layout.margin.r ?? 80, 60)};
  return merged(layout, {font: {size: 11}, legend: {font: {size: 11}}, margin});
}

// A legend of several lines would squeeze the plot, so the figure grows by those lines.
function withRoomForLegend(plot, layout) {
  const height = Math.ceil(plot._fullLayout.legend?._height ?? 0), more = height - 30;
  if (more <= 4 || layout.legend?.orientation !== "h") return null;
  return merged(layout, {height: layout.height + more, margin: {t: (layout.margin.t ?? 100) + more}});
}

function draw(figure, room = figure.plot.clientWidth) {
  const {plot, frame} = figure;
  const state = JSON.stringify([room, ...figure.menus.map(menu => menu.value)]);
  if (state === figure.drawn) return;
  figure.drawn = state;
  const {title, caption, data, layout} = chosen(figure);
  frame.querySelector("h3").textContent = title;
  frame.querySelector(".caption").textContent = caption;
  if (!window.Plotly) {
    plot.textContent = "This report has been parted from its study's plotly.min.js. " +
      "To make it stand alone, run: l2d2c-sim report DIR";
    plot.style.minHeight = 0;
    return;
  }
  const camera = {name: "save", title: "Save as SVG", icon: Plotly.Icons.camera, click: () => save(figure)};
  const config = {
    displaylogo: false,
    modeBarButtons: [[camera, "zoom2d", "pan2d", "resetScale2d"]],
  };
  for (const trace of data) {
    if (trace.name) trace.name = wrapped({text: trace.name, font: {size: 12}}, room - 100).join("<br>");
    // Numbers that are wider than their cells would run together. Tooltips still give them.
    if (trace.type === "heatmap" && trace.texttemplate) {
      const digits = String(Math.max(...trace.z.flat())).length;
      if ((room - 140) / trace.z[0].length < 0.55 * digits * (trace.textfont?.size ?? 12)) delete trace.texttemplate;
    }
  }
  const fit = merged(fitted(layout, room), {legend: {maxheight: 2000}});  // A legend never scrolls.
  if (TOUCH) fit.dragmode = false;  // A swipe must scroll the page.
  Plotly.newPlot(plot, data, structuredClone(fit), config);
  const grown = withRoomForLegend(plot, fit);
  if (grown) Plotly.react(plot, data, grown, config);
  plot.style.minHeight = `${plot.layout.height}px`;
}

const isHalf = figure => figure.frame.classList.contains("half");

// What `report --export` saves: the SVG, with its width and height.
async function exported(id) {
  printing = true;
  const figure = figures.find(each => each.id === id);
  draw(figure, isHalf(figure) ? HALF_EXPORT : EXPORT);
  return image(figure);
}

// One figure at a time, so that the page answers meanwhile. A figure out of sight waits for its turn.
const waiting = new Set();
let working = false;

async function drawWaiting() {
  if (working) return;
  working = true;
  for (const figure of waiting) {
    await new Promise(resume => setTimeout(resume));
    if (waiting.delete(figure) && !printing) {
      try { draw(figure); } catch (error) { reportError(error); }
    }
  }
  working = false;
}

function refresh() {
  if (printing) return;
  for (const figure of figures) if (figure.near) waiting.add(figure);
  drawWaiting();
  for (const frame of tables) {
    const {scrollWidth, clientWidth} = frame.querySelector(".scroll");
    frame.classList.toggle("overflowing", scrollWidth > clientWidth + 1);
  }
}

for (const figure of figures) {
  figure.plot = document.getElementById(figure.id);
  figure.frame = figure.plot.closest("figure");
  figure.menus = [...figure.frame.querySelectorAll("select")];
  figure.frame.addEventListener("change", () => draw(figure));
  new IntersectionObserver(entries => {
    figure.near = entries.at(-1).isIntersecting;
    if (figure.near) waiting.add(figure); else waiting.delete(figure);
    drawWaiting();
  }, {rootMargin: "400px"}).observe(figure.plot);
}

addEventListener("resize", refresh);
addEventListener("beforeprint", () => {
  printing = true;
  for (const figure of figures) draw(figure, isHalf(figure) ? HALF_PAPER : PAPER);
  for (const frame of tables) {
    const table = frame.querySelector("table");
    table.className = "measured";
    table.style.setProperty("--fit", Math.min(1, (PAPER - 10) / table.offsetWidth));
    table.className = "";
  }
});
addEventListener("afterprint", () => {
  printing = false;
  refresh();
});
refresh();
