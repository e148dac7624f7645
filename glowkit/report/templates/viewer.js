// An asset's views as lit + strength × glow. `web_images.py` writes the images.

const SRGB_STEPS = 16384;
const SRGB_LEVELS = Uint8Array.from({ length: SRGB_STEPS + 1 }, (_, step) => {
  const linear = step / SRGB_STEPS;
  const curved = linear <= 0.0031308 ? linear * 12.92 : 1.055 * linear ** (1 / 2.4) - 0.055;
  return Math.round(255 * curved);
});

/** Khronos PBR Neutral, as in `geometry/colour.py`. Writes three levels of `pixels` from `at`. */
function toneMap(red, green, blue, pixels, at) {
  const reflectance = 0.04, desaturation = 0.15;
  const knee = 0.8 - reflectance, headroom = 1 - knee;
  const darkest = Math.min(red, green, blue, 2 * reflectance);
  const offset = darkest - (darkest * darkest) / (4 * reflectance);
  const peak = Math.max(Math.max(red, green, blue) - offset, knee);
  const compressed = 1 - (headroom * headroom) / (peak + headroom - knee);
  const saturation = 1 / (desaturation * (peak - compressed) + 1);
  const gain = (SRGB_STEPS * compressed * saturation) / peak;
  const lift = SRGB_STEPS * compressed * (1 - saturation) - gain * offset;
  pixels[at] = SRGB_LEVELS[Math.round(red * gain + lift)];
  pixels[at + 1] = SRGB_LEVELS[Math.round(green * gain + lift)];
  pixels[at + 2] = SRGB_LEVELS[Math.round(blue * gain + lift)];
}

function canvasOf(width, height) {
  return element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
}

function levelsOf(image) {
  const context = canvasOf(image.width, image.height);
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, image.width, image.height).data;
}

/** Returns a function of light and strength, which draws all the views on one canvas. */
function relighter(images) {
  const radiance = (name) => {
    const roots = levelsOf(images[name]), exponents = levelsOf(images[`${name}_exponent`]);
    const values = new Float32Array(roots.length);
    for (let at = 0; at < roots.length; at++) {
      values[at] = (roots[at] * roots[at] * (1 << exponents[at & ~3])) / (255 * 255);
    }
    return values;
  };
  const alpha = levelsOf(images.alpha), glow = radiance("glow"), layers = {};
  const context = canvasOf(images.alpha.width, images.alpha.height);
  const picture = context.createImageData(images.alpha.width, images.alpha.height);
  return (light, strength) => {
    const lit = (layers[light] ??= radiance(light)), pixels = picture.data;
    for (let at = 0; at < pixels.length; at += 4) {
      if (!(pixels[at + 3] = alpha[at])) continue;
      const red = lit[at] + strength * glow[at];
      const green = lit[at + 1] + strength * glow[at + 1];
      toneMap(red, green, lit[at + 2] + strength * glow[at + 2], pixels, at);
    }
    context.putImageData(picture, 0, 0);
    return context.canvas;
  };
}

async function viewerOf(row) {
  const { views, images: addresses } = await loadUncached(row.viewer);
  const images = {};
  for (const [name, src] of Object.entries(addresses)) images[name] = element("img", { src });
  await Promise.all(Object.values(images).map((image) => image.decode()));
  const relight = relighter(images), side = images.alpha.width;
  const chosen = { view: row.view, light: DATA.light, map: "lit" };

  const choices = [];
  function choice(kind, value, ...children) {
    const onclick = () => {
      chosen[kind] = value;
      if (kind === "light") chosen.map = "lit";
      draw();
    };
    const button = element("button", { name: kind, value, title: spaced(value), onclick }, ...children);
    choices.push(button);
    return button;
  }
  const tiles = [];
  function tile(fixed) {
    const context = canvasOf(side, side);
    tiles.push({ context, fixed });
    return context.canvas;
  }
  const slider = element("input", { id: "strength", type: "range", min: 0, max: 6, step: 0.05 });
  slider.value = row.strength;
  slider.oninput = () => {
    chosen.map = "lit";
    draw();
  };
  const caption = note();

  function draw() {
    const strength = slider.valueAsNumber;
    const sources = { ...images, lit: relight(chosen.light, strength) };
    for (const { context, fixed } of tiles) {
      const { map, view } = { ...chosen, ...fixed };
      context.clearRect(0, 0, side, side);
      context.drawImage(sources[map], 0, views.indexOf(view) * side, side, side, 0, 0, side, side);
    }
    for (const button of choices) {
      button.setAttribute("aria-pressed", chosen[button.name] === button.value);
    }
    const valid = row.valid_strengths.join(", ") || "none";
    caption.textContent = `${spaced(chosen.view)}, at strength ${strength.toFixed(2)}. Valid: ${valid}.`;
  }

  const viewButtons = views.map((view) => choice("view", view, tile({ view })));
  const mapButtons = ["lit", ...DATA.maps].map((map) => choice("map", map, tile({ map }), spaced(map)));
  const parts = [
    element("div", { className: "stage" },
      Object.assign(tile({}), { id: "picture" }),
      element("div", { className: "views" }, viewButtons)),
    element("div", { className: "controls" },
      DATA.lights.map((light) => choice("light", light, light)),
      element("label", {}, "Strength", slider)),
    caption,
    element("div", { className: "maps" }, mapButtons),
  ];
  draw();
  return parts;
}
