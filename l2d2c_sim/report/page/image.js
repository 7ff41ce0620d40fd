// A drawn figure as an SVG that stands alone: it has its title, and no pixels.
const HEADING = {size: 14, line: 18};

function svgElement(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// Gives the function from a heatmap's value to its colour.
function shades({colorscale, zmin, zmax}) {
  const pen = document.createElement("canvas").getContext("2d");
  const stops = colorscale.map(([at, colour]) => {
    pen.fillStyle = colour;  // It reads back as #rrggbb.
    return {at, parts: pen.fillStyle.match(/\w\w/g).map(hex => parseInt(hex, 16))};
  });
  return value => {
    const place = Math.min(1, Math.max(0, (value - zmin) / (zmax - zmin)));
    const next = Math.max(1, stops.findIndex(stop => stop.at >= place)), low = stops[next - 1], high = stops[next];
    const mix = (place - low.at) / (high.at - low.at);
    return `rgb(${low.parts.map((part, at) => Math.round(part + mix * (high.parts[at] - part)))})`;
  };
}

// Plotly paints a heatmap as a bitmap. This draws its cells as one path for each colour.
function cellsOf(plot, {x, y, z, trace}) {
  const {xaxis, yaxis} = plot._fullLayout, colourOf = shades(trace), paths = new Map();
  const between = (axis, one, other, gap) => {
    const [low, high] = [axis.c2p(one), axis.c2p(other)].sort((a, b) => a - b);
    const inset = gap ? Math.min(gap, (high - low) / 2) / 2 : -0.3;  // An overlap leaves no seam.
    return [(low + inset).toFixed(2), (high - inset).toFixed(2)];
  };
  z.forEach((row, down) => {
    const [top, bottom] = between(yaxis, y[down], y[down + 1], trace.ygap);
    for (let first = 0, end = 1; first < row.length; first = end++) {
      if (!Number.isFinite(row[first])) continue;
      while (!trace.xgap && row[end] === row[first]) end++;
      const [left, right] = between(xaxis, x[first], x[end], trace.xgap), colour = colourOf(row[first]);
      paths.set(colour, `${paths.get(colour) ?? ""}M${left},${top}H${right}V${bottom}H${left}Z`);
    }
  });
  return [...paths].map(([fill, d]) => svgElement("path", {class: "cells", fill, d}));
}

// A PDF would hold a hatching as a bitmap, so each hatched bar gets copies of the pattern's tile.
function drawHatchings(svg) {
  document.body.append(svg);  // Only in a page do its bars have a size.
  for (const pattern of svg.querySelectorAll("pattern")) {
    const [ground, mark] = pattern.children, step = {x: pattern.width.baseVal.value, y: pattern.height.baseVal.value};
    for (const bar of svg.querySelectorAll(`path[style*="#${pattern.id}'"], path[style*='#${pattern.id}"']`)) {
      const {x, y, width, height} = bar.getBBox();
      const tiles = svgElement("svg", {x, y, width, height, viewBox: [x, y, width, height].join(" ")});
      for (let left = x - x % step.x - step.x; left < x + width; left += step.x) {
        for (let top = y - y % step.y - step.y; top < y + height; top += step.y) {
          tiles.appendChild(mark.cloneNode()).setAttribute("transform", `translate(${left.toFixed(2)},${top.toFixed(2)})`);
        }
      }
      const placed = svgElement("g", {transform: bar.getAttribute("transform") ?? "translate(0)"});
      if (width && height) placed.append(tiles);
      bar.style.fill = ground.getAttribute("fill");
      bar.after(placed);
    }
    pattern.remove();
  }
  svg.remove();
}

// Gives the SVG, with its width and height.
async function image({plot, frame}) {
  const {width, height, font} = plot.layout;
  const source = await Plotly.toImage(plot, {format: "svg", width, height, imageDataOnly: true});
  const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  const maps = plot.calcdata.map(([first]) => first).filter(({trace}) => trace.type === "heatmap");
  svg.querySelectorAll(".hm image").forEach((bitmap, at) => bitmap.replaceWith(...cellsOf(plot, maps[at])));
  drawHatchings(svg);

  const lines = wrapped({text: frame.querySelector("h3").textContent, font: {size: HEADING.size + 1}}, width);
  const above = lines.length * HEADING.line + 8;
  svg.setAttribute("height", height + above);
  svg.setAttribute("viewBox", `0 ${-above} ${width} ${height + above}`);
  svg.prepend(svgElement("rect", {y: -above, width, height: above + 1, fill: "white"}));
  const look = {"font-family": font.family, "font-size": HEADING.size, "font-weight": "bold", fill: font.color};
  lines.forEach((line, at) => {
    const text = svgElement("text", {x: 8, y: (at + 1) * HEADING.line - above, ...look});
    text.textContent = line;
    svg.append(text);
  });
  return [new XMLSerializer().serializeToString(svg), width, height + above];
}

async function save(figure) {
  const [svg] = await image(figure), link = document.createElement("a");
  link.download = `${[figure.id, ...figure.menus.map(menu => menu.value)].join("-")}.svg`;
  link.href = URL.createObjectURL(new Blob([svg], {type: "image/svg+xml"}));
  link.click();
}
