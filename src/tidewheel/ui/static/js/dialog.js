// A form in a dialog, which shows what it would do as it is filled in.

import { h, patch } from "./dom.js";
import { refresh } from "./links.js";
import { button, notice } from "./parts.js";

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 4000);
}

export function show(title, ...content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * `preview` and `submit` get the form's fields by name. `preview` answers {content, idle}, where idle means that there
 * is nothing to do. `submit` answers a sentence that says what was done.
 */
export function ask({ title, fields, verb, danger, preview, submit }) {
  const outlook = h(".outlook", { "aria-live": "polite" });
  const confirm = h("button.button", { class: danger ? "danger" : "primary" }, verb);
  const complain = (error) => patch(outlook, [notice("error", error.message)]);
  let asked = 0;

  async function onchange() {
    const mine = ++asked;
    confirm.disabled = true;
    const answer = await (async () => preview(form.elements))().catch((error) => ({ error }));
    if (mine !== asked) return;
    if (answer.error) return complain(answer.error);
    patch(outlook, [h("", answer.content)]);
    confirm.disabled = Boolean(answer.idle);
  }

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await submit(form.elements));
      dialog.close();
      refresh();
    } catch (error) {
      complain(error);
      confirm.disabled = false;
    }
  }

  const buttons = h(
    "footer",
    button("Close", () => dialog.close()),
    confirm,
  );
  const form = h("form", { onsubmit, oninput: preview && onchange }, h(".fields", fields), outlook, buttons);
  const dialog = show(title, form);
  if (preview) onchange();
}

export const field = (title, input, hint) => h("label.field", h("span", title), input, hint && h("small", hint));

export const check = (name, title, checked, hint) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), h("span", title, hint && h("small", hint)));

/** `options` gives the text for each value. */
export const choice = (name, options, value) =>
  h(
    "select",
    { name, value },
    Object.entries(options).map(([each, text]) => h("option", { value: each }, text)),
  );

/** Keeps numbers as they were typed, since JavaScript would round a long id. */
export function parseJson(text, what) {
  const exact = (_, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  try {
    return JSON.parse(text, exact);
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${error.message}`);
  }
}

export function parseConf(text) {
  if (text.trim() && !text.trim().startsWith("{"))
    throw new Error('The conf must be an object, such as {"region": "eu"}.');
  return text.trim() ? parseJson(text, "The conf") : {};
}
