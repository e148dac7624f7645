// Rows of the manifest, loaded a file at a time. `gallery.py` writes them.

const MOST_CACHED_FILES = 64;
const cachedFiles = new Map();

/** Every attachment is a call of this. */
function receive(packed) {
  document.currentScript.packed = packed;
}

async function loadUncached(name) {
  const script = element("script", { src: `${DATA.folder}/${name}` });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  script.remove();
  if (!script.packed) {
    throw new Error(
      `Cannot load ${DATA.folder}/${name}. Keep the folder “${DATA.folder}” beside this page, ` +
        "and reload if the report has been written again.",
    );
  }
  const { body } = await fetch(`data:;base64,${script.packed}`);
  return new Response(body.pipeThrough(new DecompressionStream("gzip"))).json();
}

function load(name) {
  const loading = cachedFiles.get(name) ?? loadUncached(name);
  cachedFiles.delete(name);
  cachedFiles.set(name, loading);
  if (cachedFiles.size > MOST_CACHED_FILES) cachedFiles.delete(cachedFiles.keys().next().value);
  return loading;
}

const fileOf = (number) => DATA.gallery.starts.findLastIndex((start) => start <= number);

async function rowAt(number) {
  const file = fileOf(number);
  const columns = Object.entries(await load(DATA.gallery.files[file]));
  const place = number - DATA.gallery.starts[file];
  return Object.fromEntries(columns.map(([name, values]) => [name, values[place]]));
}

/** The numbers of the rows that have every [facet, value]. */
async function rowsWith(wishes) {
  const matches = new Uint8Array(DATA.gallery.count);
  for (const [facet, value] of wishes) {
    const files = DATA.gallery.facets[facet];
    const sum = new TextEncoder().encode(value).reduce((total, byte) => total + byte, 0);
    const entries = await load(files[sum % files.length]);
    let number = 0;
    for (const gap of entries.find(([key]) => key === value)?.[1] ?? []) matches[(number += gap)]++;
  }
  const numbers = [];
  for (let number = 0; number < matches.length; number++) {
    if (matches[number] === wishes.length) numbers.push(number);
  }
  return numbers;
}

/** Text has no index, so this reads the rows, and yields what each file adds. */
async function* search(numbers, text) {
  const wanted = text.toLowerCase();
  for (let next = 0; next < numbers.length; ) {
    const file = fileOf(numbers[next]);
    const [start, end = DATA.gallery.count] = DATA.gallery.starts.slice(file, file + 2);
    const { title, author, source_uri, asset_id } = await load(DATA.gallery.files[file]);
    const found = [];
    for (; numbers[next] < end; next++) {
      const holds = (column) => column?.[numbers[next] - start]?.toLowerCase().includes(wanted);
      if ([title, author, source_uri, asset_id].some(holds)) found.push(numbers[next]);
    }
    yield { found, share: next / numbers.length };
  }
}
