// Elements and numbers. Text enters the page only as text nodes, and never as markup.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const note = (...children) => element("p", { className: "note" }, ...children);
const spaced = (name) => name.replaceAll("_", " ");
const titleOf = (row) => row.title || row.source_uri.split("/").pop();

const FORMATS = {
  number: (value) => value.toLocaleString("en", { maximumSignificantDigits: value % 1 ? 3 : 21 }),
  share: (value) => value.toLocaleString("en", { style: "percent", maximumSignificantDigits: 3 }),
  bytes(value) {
    const power = [1e3, 1e6, 1e9].filter((step) => value >= step).length;
    return `${FORMATS.number(value / 1000 ** power)} ${["bytes", "kB", "MB", "GB"][power]}`;
  },
  flag: (value) => (value ? "yes" : "no"),
  text: String,
};
