// The files of a message or an answer.
import { fetchFile, isPicture, save, useAddress } from "../files.js";
import { fileSize } from "../format.js";
import { useLoad } from "../live.js";
import { Button, Icon, html, useLayoutEffect, useRef, useState } from "../view.js";
import { Dialog, useDialog } from "./dialog.js";
import { attempt } from "./toasts.js";

const LARGEST_SHOWN = 20 * 2 ** 20;

const nameOf = (file) => file.name ?? (isPicture(file.media_type) ? "picture" : "file");

export const FileLabel = ({ name, size }) => html`
  <bdi class="line">${name}</bdi><span class="quiet small">${fileSize(size)}</span>
`;

/** Until they are `isReady`, files are only named. */
export function Files({ files, chat, access, isReady = true }) {
  function item(file) {
    const View = isReady && isPicture(file.media_type) && file.size <= LARGEST_SHOWN ? Picture : Download;
    const fetch = isReady && (() => fetchFile(chat, file, access));
    return html`<li key=${file.id}><${View} file=${file} fetch=${fetch} /></li>`;
  }
  return files.length > 0 && html`<ul class="files" aria-label="Files">${files.map(item)}</ul>`;
}

function Download({ file, fetch }) {
  const name = nameOf(file);
  const download = () => attempt(async () => save(await fetch(), name));
  return html`
    <button class="file" aria-label="Download ${name}" title=${name} disabled=${!fetch} onClick=${download}>
      <${Icon} name="download" /><${FileLabel} name=${name} size=${file.size} />
    </button>
  `;
}

/** It is fetched once it comes into sight. One that cannot be fetched or drawn is offered as any other file is. */
function Picture({ file, fetch }) {
  const [frame, dialog, name] = [useRef(), useDialog(), nameOf(file)];
  const [isSeen, setSeen] = useState(false);
  const [isBroken, setBroken] = useState(false);
  const { value: blob, error } = useLoad(async () => (isSeen ? fetch() : null), [isSeen]);
  const address = useAddress(blob);
  useLayoutEffect(() => {
    const sight = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && setSeen(true));
    sight.observe(frame.current);
    return () => sight.disconnect();
  }, []);
  if (error || isBroken) return html`<${Download} file=${file} fetch=${fetch} />`;
  const enlarge = () => dialog.open(Enlarged);
  return html`
    <button class="picture" ref=${frame} aria-label="Enlarge ${name}" disabled=${!blob} onClick=${enlarge}>
      ${address && html`<img src=${address} alt=${name} onError=${() => setBroken(true)} />`}
    </button>
    ${dialog.render({ name, blob, address })}
  `;
}

const Enlarged = ({ name, blob, address, onClose }) => html`
  <${Dialog} title=${name} onClose=${onClose}>
    <div class="stack enlarged">
      <img src=${address} alt=${name} />
      <div class="buttons"><${Button} icon="download" label="Download" onClick=${() => save(blob, name)} /></div>
    </div>
  <//>
`;
