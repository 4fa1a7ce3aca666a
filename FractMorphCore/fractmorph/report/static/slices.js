// Unpacks the slices that encoding.py wrote into the page.
const pictures = JSON.parse(document.getElementById("pictures").textContent);
const JPEG_BLOCK = 8;

function makeCanvas(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height });
}

async function decodeImage(source) {
  const image = new Image();
  await new Promise((resolve, reject) => Object.assign(image, { onload: resolve, onerror: reject, src: source }));
  return image;
}

// Gives the map's shape, and a function from a slice's number to its labels.
async function decodeMap({ shape, runs }) {
  const packed = Uint8Array.from(atob(runs), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = bytes.length / 4;
  const numberAt = (place) => bytes[place] | bytes[count + place] << 8 | bytes[2 * count + place] << 16 | bytes[3 * count + place] << 24;
  const [, rows, columns] = shape;
  const area = rows * columns;
  function labelsOf(slice) {
    const labels = new Uint16Array(area);
    for (let run = 0, start = -slice * area; run < count / 2 && start < area; run++) {
      const stop = start + numberAt(run);
      if (stop > 0) labels.fill(numberAt(count / 2 + run), Math.max(start, 0), stop);
      start = stop;
    }
    return labels;
  }
  return { rows, columns, labelsOf };
}

async function decodeStack(stack) {
  const decodeAll = (parts, decode) => Promise.all(Object.keys(parts).map(async (name) => {
    parts[name] = await decode(parts[name]);
  }));
  await decodeAll(stack.images, decodeImage);
  await decodeAll(stack.maps, decodeMap);
  await decodeAll(stack.contours, (layers) => Promise.all(layers.map(decodeMap)));
  stack.slice = stack.start;
}

// The shades of one image in the stack's present slice, from 0 to 255.
function shadesOf(stack, name) {
  const [, rows, columns] = stack.shape;
  const context = makeCanvas(columns, rows).getContext("2d", { willReadFrequently: true });
  const paddedRows = Math.ceil(rows / JPEG_BLOCK) * JPEG_BLOCK;
  context.drawImage(stack.images[name], 0, -stack.slice * paddedRows);
  const { data } = context.getImageData(0, 0, columns, rows);
  return new Uint8Array(rows * columns).map((_, pixel) => data[4 * pixel]);
}

function decodePictures() {
  const regions = [...pictures.regions, ...(pictures.deformation ? [pictures.deformation] : [])];
  return Promise.all(regions.flatMap((region) => region.stacks).map(decodeStack));
}
