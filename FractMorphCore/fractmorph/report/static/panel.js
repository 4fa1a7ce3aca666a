// Draws one slice on a canvas. A view is the name of an image, or a comparison such as "overlay after".
const NO_DATA = [190, 190, 190];
// Unlike contrasts are fused: the fixed image in grey, and the moving one in orange.
const FUSION_GREY = 0.65;
const FUSION_TINT = [0.6, 0.25, 0];
const CHECKERS = 8;
const TALLEST_PANEL = 1.4;
const MOST_THICK_CONTOURS = 12;
const MOST_NAMED_LANDMARKS = 8;
// A panel with fewer pixels across has no room for more than its name.
const NARROW_PANEL = 160;
const INK = { fixed: "#fff", landmark: "#35d6e0", worse: "#ff3b30", grid: "#ffd84d" };

// The red, green and blue of each of the 256 shades of a colour scale.
function paletteOf(scale) {
  if (!scale.palette) {
    const stops = scale.colours.map((colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
    scale.palette = Array.from({ length: 256 }, (_, shade) => {
      const place = shade / 255 * (stops.length - 1);
      const below = Math.min(Math.floor(place), stops.length - 2);
      return stops[below].map((value, channel) => value + (place - below) * (stops[below + 1][channel] - value));
    });
  }
  return scale.palette;
}

// A function from a pixel's number to its colour.
function colouring(region, stack, kind, moving) {
  const grey = (shade) => [shade, shade, shade];
  if (kind in stack.images) {
    const shades = shadesOf(stack, kind);
    const palette = kind in pictures.scales && paletteOf(pictures.scales[kind]);
    return (pixel) => palette ? palette[shades[pixel]] : grey(shades[pixel]);
  }
  const fixed = shadesOf(stack, "fixed");
  if (kind === "verified") return (pixel) => grey(fixed[pixel]);
  const other = shadesOf(stack, moving);
  if (kind === "overlay" && pictures.sameContrast) return (pixel) => [other[pixel], fixed[pixel], other[pixel]];
  if (kind === "overlay") return (pixel) => FUSION_TINT.map((share) => FUSION_GREY * fixed[pixel] + share * other[pixel]);
  if (kind === "checkerboard") {
    const [, rows, columns] = stack.shape;
    const [across, down] = stack.sizeMm.map((length) => CHECKERS * length / widthOfPanel(region));
    const square = (pixel) => Math.floor(pixel % columns / columns * across) + Math.floor(Math.floor(pixel / columns) / rows * down);
    return (pixel) => grey(square(pixel) % 2 ? other[pixel] : fixed[pixel]);
  }
  const gaps = ["fixed", moving].flatMap((name) => stack.maps[`${name} gaps`] ?? []).map((map) => map.labelsOf(stack.slice));
  const palette = paletteOf(pictures.scales.difference);
  return (pixel) => {
    if (gaps.some((gap) => gap[pixel])) return NO_DATA;
    const difference = other[pixel] - fixed[pixel];
    return palette[Math.max(0, Math.min(255, Math.round(127.5 + difference)))];
  };
}

function drawPixels(context, stack, colourOf) {
  const [, rows, columns] = stack.shape;
  const image = new ImageData(columns, rows);
  image.data.fill(255);
  for (let pixel = 0; pixel < rows * columns; pixel++) image.data.set(colourOf(pixel), 4 * pixel);
  const source = makeCanvas(columns, rows);
  source.getContext("2d").putImageData(image, 0, 0);
  context.drawImage(source, 0, 0, ...stack.sizeMm);
}

function drawVerification(context, stack) {
  const { rows, columns, labelsOf } = stack.maps.verified;
  const tints = makeCanvas(columns, rows).getContext("2d");
  labelsOf(stack.slice).forEach((label, pixel) => {
    if (!label) return;
    tints.fillStyle = pictures.mapLegend[label][1];
    tints.fillRect(pixel % columns, Math.floor(pixel / columns), 1, 1);
  });
  context.save();
  Object.assign(context, { globalAlpha: 0.35, imageSmoothingEnabled: false });
  context.drawImage(tints.canvas, 0, 0, ...stack.sizeMm);
  context.restore();
}

// Marching squares: the border of each label as a path in mm, by the label.
function outlines(map, stack) {
  const { rows, columns } = map;
  const labels = map.labelsOf(stack.slice);
  const labelAt = (row, column) => row < 0 || column < 0 || row >= rows || column >= columns ? 0 : labels[row * columns + column];
  const [across, down] = [stack.sizeMm[0] / columns, stack.sizeMm[1] / rows];
  const paths = new Map();
  for (let row = 0; row <= rows; row++) {
    for (let column = 0; column <= columns; column++) {
      // The four pixels that meet at this corner, clockwise, and the middle of the edge from each to the next.
      const around = [labelAt(row - 1, column - 1), labelAt(row - 1, column), labelAt(row, column), labelAt(row, column - 1)];
      if (around[0] === around[1] && around[1] === around[2] && around[2] === around[3]) continue;
      const middles = [[0, -0.5], [0.5, 0], [0, 0.5], [-0.5, 0]].map(([x, y]) => [(column + x) * across, (row + y) * down]);
      for (const label of new Set(around)) {
        if (!label) continue;
        if (!paths.has(label)) paths.set(label, new Path2D());
        const crossings = middles.filter((_, edge) => (around[edge] === label) !== (around[(edge + 1) % 4] === label));
        crossings.forEach((point, count) => paths.get(label)[count % 2 ? "lineTo" : "moveTo"](...point));
      }
    }
  }
  return paths;
}

function drawContours(context, stack, name, mmPerPixel) {
  const thickness = pictures.colours.length > MOST_THICK_CONTOURS ? 0.5 : 1;
  const stroke = (layers, width, colourOf) => {
    context.lineWidth = width * thickness * mmPerPixel;
    for (const map of layers ?? []) {
      for (const [label, path] of outlines(map, stack)) {
        context.strokeStyle = colourOf(label);
        context.stroke(path);
      }
    }
  };
  stroke(stack.contours[name], 1.8, (label) => pictures.colours[label - 1]);
  if (name === "before" || name === "after") stroke(stack.contours.fixed, 0.8, () => INK.fixed);
}

function drawGrid(context, stack, mmPerPixel) {
  context.fillStyle = "#0006";
  context.fillRect(0, 0, ...stack.sizeMm);
  const path = new Path2D();
  for (const line of stack.points.grid) line.forEach((point, count) => path[count ? "lineTo" : "moveTo"](...point));
  Object.assign(context, { strokeStyle: INK.grid, lineWidth: 0.8 * mmPerPixel });
  context.stroke(path);
}

// A ring marks each fixed landmark. On the moving image, a line leads from it to a dot at its partner.
function drawLandmarks(context, stack, name, options, mmPerPixel) {
  const shown = pictures.landmarks.flatMap((_, number) => options.landmarks === "all" || stack.landmarkSlices[number] === stack.slice ? [number] : []);
  for (const number of shown) {
    const landmark = pictures.landmarks[number];
    const [start, end] = [stack.points.fixed[number], stack.points[name][number]];
    const [marks, dot] = [new Path2D(), new Path2D()];
    marks.arc(...start, (number === options.chosenLandmark ? 9 : 4) * mmPerPixel, 0, 2 * Math.PI);
    if (name !== "fixed") {
      marks.moveTo(...start);
      marks.lineTo(...end);
      dot.arc(...end, 2.2 * mmPerPixel, 0, 2 * Math.PI);
    }
    const colour = landmark.isWorse && name === "after" ? INK.worse : INK.landmark;
    for (const [strokeStyle, width] of [["#000a", 3], [colour, 1.3]]) {
      Object.assign(context, { strokeStyle, lineWidth: width * mmPerPixel }).stroke(marks);
    }
    Object.assign(context, { fillStyle: colour }).fill(dot);
    const hasRoom = shown.length <= MOST_NAMED_LANDMARKS && context.canvas.clientWidth >= 2 * NARROW_PANEL;
    if (hasRoom || number === options.chosenLandmark) {
      context.save();
      context.translate(...start);
      context.scale(mmPerPixel, mmPerPixel);
      drawText(context, landmark.name, 8, -10, "left");
      context.restore();
    }
  }
}

function drawText(context, text, x, y, textAlign) {
  Object.assign(context, { font: "12px Arial, sans-serif", textAlign, textBaseline: "middle", lineWidth: 3, strokeStyle: "#000c", fillStyle: "#fff" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawOrientation(context, stack, width, height, mmPerPixel) {
  drawText(context, stack.top, width / 2, 10, "center");
  drawText(context, stack.left, 4, height / 2, "left");
  if (width < NARROW_PANEL) return;
  const roughMm = width * mmPerPixel / 4;
  const decade = 10 ** Math.floor(Math.log10(roughMm));
  const barMm = decade * [5, 2, 1].find((step) => step * decade <= roughMm);
  drawText(context, `${+barMm.toPrecision(1)} mm`, width - 6, height - 16, "right");
  const bar = [width - 6 - barMm / mmPerPixel, height - 8, barMm / mmPerPixel, 2];
  context.strokeRect(...bar);
  context.fillRect(...bar);
}

// All the planes of a region share one scale. This is the width of their panels, in mm.
function widthOfPanel(region) {
  return Math.max(...region.stacks.map(({ sizeMm: [width, height] }) => Math.max(width, height / TALLEST_PANEL)));
}

// The options are `contours`, `landmarks` ("near", "all" or "none"), `chosenLandmark`, `orientation` and `caption`.
function drawPanel(canvas, region, stack, view, options) {
  const [kind, moving = kind === "verified" ? "fixed" : kind] = view.split(" ");
  const width = canvas.clientWidth || 300;
  const mmPerPixel = widthOfPanel(region) / width;
  const height = stack.sizeMm[1] / mmPerPixel;
  // At least twice the screen's pixels, so that a print or a saved picture is sharp.
  const sharpness = Math.max(2, devicePixelRatio);
  Object.assign(canvas, { width: Math.round(width * sharpness), height: Math.max(1, Math.round(height * sharpness)) });
  const context = canvas.getContext("2d");
  context.scale(sharpness, sharpness);
  Object.assign(context, { lineCap: "round", lineJoin: "round" });
  if (!(kind in pictures.scales)) context.fillRect(0, 0, width, height + 1);

  context.save();
  context.translate((width - stack.sizeMm[0] / mmPerPixel) / 2, 0);
  context.scale(1 / mmPerPixel, 1 / mmPerPixel);
  drawPixels(context, stack, colouring(region, stack, kind, moving));
  if (kind === "verified") drawVerification(context, stack);
  if (kind === "rigid") drawGrid(context, stack, mmPerPixel);
  if (options.contours) drawContours(context, stack, moving, mmPerPixel);
  if (options.landmarks !== "none" && moving in stack.points) drawLandmarks(context, stack, moving, options, mmPerPixel);
  context.restore();

  if (options.orientation) drawOrientation(context, stack, width, height, mmPerPixel);
  if (options.caption) drawText(context, options.caption, 4, height - 10, "left");
  canvas.dataset.view = view;
}
