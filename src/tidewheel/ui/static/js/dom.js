// Elements are built from values, never from markup, so whatever a user wrote stays text.

const SVG = new Set(["svg", "path"]);

/** `h("a.button.small", {href}, ...children)`. The properties may be left out, and empty children are dropped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  const given = children[0]?.constructor === Object ? children.shift() : {};
  const names = [...classes, given.class].filter(Boolean).join(" ");
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  assign(element, { ...given, class: names || null });
  return element;
}

function assign(element, properties) {
  const before = element.given ?? {};
  element.given = properties;
  for (const name in { ...before, ...properties }) {
    const value = properties[name] ?? null;
    if (value === (before[name] ?? null)) continue;
    if (name.startsWith("on") || name === "model" || name === "checked") element[name] = value;
    else if (name === "value") element.value = element === document.activeElement ? element.value : (value ?? "");
    else if (name === "style") element.style.cssText = value ?? "";
    else if (value === null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/** Make `parent` hold these children, keeping the nodes that it has, and with them focus, scroll and selection. */
export function patch(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((fresh, index) => {
    const node = old[index];
    if (!node) parent.append(fresh);
    else if (node.nodeName !== fresh.nodeName || node.given?.key !== fresh.given?.key) node.replaceWith(fresh);
    else if (node.nodeType === Node.TEXT_NODE) node.data === fresh.data || (node.data = fresh.data);
    else {
      assign(node, fresh.given);
      // A custom element looks after its own children.
      if (!node.localName.includes("-")) patch(node, [...fresh.childNodes]);
    }
  });
  old.slice(children.length).forEach((node) => node.remove());
}
