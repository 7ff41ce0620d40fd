// Draws each figure when it comes near the screen, and all of them before printing.
const PAPER = 960, HALF_PAPER = 468;  // as in page.css
const NARROW = 600;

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

function fitted(layout, room) {
  const width = Math.min(room, layout.width ?? room), height = layout.height ?? 450;
  return {...layout, width, height};
}

function draw(figure) {
  const {plot, frame} = figure;
  const room = !printing ? plot.clientWidth : frame.classList.contains("half") ? HALF_PAPER : PAPER;
  const state = JSON.stringify([room, ...figure.menus.map(menu => menu.value)]);
  if (state === figure.drawn) return;
  figure.drawn = state;
  const {title, caption, data, layout} = chosen(figure);
  frame.querySelector("h3").textContent = title;
  frame.querySelector(".caption").textContent = caption;
  Plotly.newPlot(plot, data, fitted(layout, room), {
    displaylogo: false,
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    toImageButtonOptions: {format: "svg", filename: figure.id, width: null, height: null},
  });
  plot.style.minHeight = `${plot.layout.height}px`;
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
  figures.forEach(draw);
  for (const frame of tables) {
    const table = frame.querySelector("table");
    table.style.cssText = "width: min-content; font-size: 14px";
    const needed = table.offsetWidth + 8 * table.rows[0].cells.length;  // a phone pads its cells less
    table.style.cssText = `--fit: ${Math.min(1, PAPER / needed)}`;
  }
});
addEventListener("afterprint", () => {
  printing = false;
  refresh();
});
refresh();
