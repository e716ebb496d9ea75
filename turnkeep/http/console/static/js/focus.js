/** For a key event on a container: the up and down arrows move among its items. */
export function focusNeighbour(event, selector) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const items = [...event.currentTarget.querySelectorAll(selector)];
  items.at((items.indexOf(document.activeElement) + step) % items.length)?.focus();
}
