"use strict";

// Names are the user's, so they reach the document only as text nodes.
function element(tag, attributes = {}, ...children) {
  const [name, isSvg] = tag.startsWith("svg:") ? [tag.slice(4), true] : [tag, false];
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) made[key] = value;
    else made.setAttribute(key, value);
  }
  for (const child of children.flat()) made.append(child);
  return made;
}

function quantity(number, unit = "") {
  if (number === null) return "?";
  const power = Math.min(Math.floor(Math.log10(Math.max(number * 1.0005, 1)) / 3), 5);
  return `${Number((number / 1000 ** power).toPrecision(3))} ${["", ..."kMGTP"][power]}${unit}`.trim();
}

function duration(seconds) {
  const [factor, unit] = [[1, "s"], [1e3, "ms"], [1e6, "µs"]].find(([each]) => seconds * each >= 0.9995) ?? [1e9, "ns"];
  return `${Number((seconds * factor).toPrecision(3))} ${unit}`;
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);

function addButton(section, text, title, onclick) {
  section.querySelector("h2").append(element("button", { title, "aria-label": title, onclick }, text));
}

// Gives the class `name` to `chosen`, and takes it from all else in `parent`.
function mark(parent, name, chosen) {
  for (const old of parent.querySelectorAll(`.${name}`)) old.classList.remove(name);
  for (const each of chosen) each.classList.add(name);
}
