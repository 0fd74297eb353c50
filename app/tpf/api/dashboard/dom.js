// Builds and updates elements. A string child is always text, never markup.

const HANDLERS = ["onclick", "onchange", "onsubmit", "oninput"];

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === false || value == null) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    // The policy forbids a style attribute, and allows this.
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((c) => c !== false && c != null);

export const h = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Gives `parent` these children, keeping the elements that it can, and so focus and selection. */
export function show(parent, ...children) {
  const wanted = present(children).map((c) => (c instanceof Node ? c : new Text(c)));
  const spare = [...parent.childNodes];
  const placed = wanted.map((fresh) => {
    const index = spare.findIndex((old) => identity(old) === identity(fresh));
    return index < 0 ? fresh : update(spare.splice(index, 1)[0], fresh);
  });
  for (const old of spare) old.remove();
  placed.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

// With a `data-key`, an element is never turned into one that acts on something else.
const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;

function update(old, fresh) {
  if (old === fresh) return old;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  if (old.type === "checkbox") old.checked = fresh.checked;
  show(old, ...fresh.childNodes);
  return old;
}
