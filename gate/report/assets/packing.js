// Reads the blocks of data that packing.py and sound.py put into the page.

function bytesOf(name) {
  const text = atob(byId(`data-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function unpack(name) {
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  writer.write(bytesOf(name));
  writer.close();
  return new Response(inflater.readable);
}

async function unpackSeries(name) {
  if (!byId(`data-${name}`)) return new Int32Array();
  const series = new Int32Array(await unpack(name).arrayBuffer());
  for (let i = 1; i < series.length; i++) series[i] += series[i - 1];
  return series;
}

// The first index at which `reached` holds. It must hold for all later ones too.
function bisect(items, reached) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reached(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
