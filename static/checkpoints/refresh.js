// htmx replaces #live, quickly while something is moving. This keeps that from getting in the reader's way.
(() => {
  const live = () => document.getElementById("live");
  const showOffline = (shown) => (document.getElementById("offline").hidden = !shown);
  const controls = () => [...live().querySelectorAll("a, button, summary, [tabindex]")];
  const identity = (control) =>
    [control.tagName, control.getAttribute("href"), control.form?.getAttribute("action"),
      control.closest("[id]").id, control.textContent].join("|");

  // A swap between press and release would swallow the click.
  let pressing = false;
  addEventListener("pointerdown", (event) => (pressing = event.button === 0));
  for (const name of ["pointerup", "pointercancel", "blur"]) {
    addEventListener(name, () => setTimeout(() => (pressing = false), 100));
  }

  let opened = [];
  let focused = null;
  addEventListener("htmx:beforeSwap", (event) => {
    if (!live()) return;
    const selection = getSelection();
    const selecting = !selection.isCollapsed && live().contains(selection.anchorNode);
    const typing = live().contains(document.activeElement) && document.activeElement.matches("input");
    if (pressing || selecting || typing) event.detail.shouldSwap = false;
    opened = [...live().querySelectorAll("details[open]")].map((details) => details.id);
    focused = live().contains(document.activeElement) ? identity(document.activeElement) : null;
  });
  addEventListener("htmx:afterSwap", () => {
    if (!live()) return;
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
    controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
  });

  addEventListener("htmx:afterOnLoad", (event) => showOffline(event.detail.xhr.status >= 400));
  for (const name of ["htmx:sendError", "htmx:timeout"]) {
    addEventListener(name, () => showOffline(true));
  }
})();
