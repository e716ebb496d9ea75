/** `text` may be a promise: Safari copies only if it is asked during the click. */
export async function copy(text) {
  if (!navigator.clipboard) throw new Error("Browsers allow copying only over HTTPS or on localhost.");
  const blob = Promise.resolve(text).then((value) => new Blob([value], { type: "text/plain" }));
  await Promise.all([blob, navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })])]);
}
