// What a model wrote, or is still writing.
import { copy } from "../clipboard.js";
import { rendered } from "../markdown.js";
import { morph } from "../morph.js";
import { Button, html, render, useLayoutEffect, useRef } from "../view.js";
import { attempt, toast } from "./toasts.js";

/** Gives a ref, whose element is kept equal to `build(text)`. */
function useDrawn(text, build) {
  const element = useRef();
  const pace = useRef({ freeAt: 0 }).current;
  useLayoutEffect(() => {
    function draw() {
      const start = performance.now();
      morph(element.current, build(text));
      // A long answer is redrawn less often, so that it never takes most of the page's time.
      pace.freeAt = performance.now() + 5 * (performance.now() - start);
    }
    const wait = pace.freeAt - performance.now();
    if (wait <= 0) return draw();
    const timer = setTimeout(draw, wait);
    return () => clearTimeout(timer);
  }, [text]);
  return element;
}

function copyCode(event) {
  const code = event.currentTarget.closest(".code-block").querySelector("pre").textContent;
  attempt(() => copy(code.replace(/\n$/, "")).then(() => toast("Copied the code.")));
}

const CodeBlock = ({ language }) => html`
  <figure class="code-block" dir="ltr">
    <figcaption>
      <span class="line">${language}</span>
      <${Button} icon="copy" label="Copy" aria-label="Copy the code" class="copy" onClick=${copyCode} />
    </figcaption>
  </figure>
`;

function withCodeBlocks(text) {
  const fragment = rendered(text);
  for (const pre of fragment.querySelectorAll("pre")) {
    const holder = document.createElement("div");
    render(html`<${CodeBlock} language=${pre.firstChild.className.replace("language-", "")} />`, holder);
    const block = holder.firstChild;
    pre.replaceWith(block);
    block.append(pre);
  }
  return fragment;
}

const plain = (text) => Object.assign(new DocumentFragment(), { textContent: text });

export const Markdown = ({ text }) => html`<div class="markdown" ref=${useDrawn(text, withCodeBlocks)} />`;
export const PlainText = ({ text }) => html`<p class="plain-text" ref=${useDrawn(text, plain)} />`;
