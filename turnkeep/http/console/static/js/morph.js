// Redraws text that grows. What is on the page already is left alone, and keeps its selection and scroll position.
const isAlike = (one, other) => one.cloneNode().isEqualNode(other.cloneNode());

/** Make the children of `shown` equal those of `wanted`, which is used up. */
export function morph(shown, wanted) {
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of before.slice(after.length)) extra.remove();
  after.forEach((node, at) => {
    const old = before[at];
    if (!old) shown.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Text && node instanceof Text) retype(old, node.data);
    else if (isAlike(old, node)) morph(old, node);
    else old.replaceWith(node);
  });
}

function retype(node, text) {
  const old = node.data;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}
