// Files on their way to and from the server.
import { call, path } from "./api.js";
import { jsonOf } from "./connection.js";
import { useLayoutEffect, useMemo } from "./view.js";

// Not SVG: as a `blob:` address opened in a tab, it would be a page of the console's own origin.
export const isPicture = (mediaType) => /^image\/(png|jpeg|gif|webp|avif)$/.test(mediaType);

export function upload(file) {
  const headers = { "Turnkeep-File-Name": encodeURIComponent(file.name.toWellFormed()) };
  return jsonOf(call("POST", "files", { body: file, headers }));
}

/** An audited read. It takes headers, so no element can load a file by its address. */
export async function fetchFile(chat, { id, media_type: type }, access) {
  const pieces = await Array.fromAsync(call("GET", path`chats/${chat}/files/${id}`, { access }));
  return new Blob(pieces, { type: isPicture(type) ? type : "application/octet-stream" });
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000); // once the browser has begun to read it
}

/** An address for these bytes, which lasts as long as the view. */
export function useAddress(blob) {
  const address = useMemo(() => blob && URL.createObjectURL(blob), [blob]);
  useLayoutEffect(() => () => address && URL.revokeObjectURL(address), [address]);
  return address;
}
