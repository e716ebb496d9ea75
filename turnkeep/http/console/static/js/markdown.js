// Markdown from a model. The parser passes no HTML through, and the sanitizer does not rely on that.
import markdownIt from "../vendor/markdown-it.js";
import "../vendor/purify.js";
import { html, useLayoutEffect, useRef } from "./view.js";

const parser = markdownIt({ html: false, breaks: true, linkify: true });
const { escapeHtml } = parser.utils;

// Fetching an image would tell its host what the model put in the URL. It becomes a link, to follow or not.
parser.renderer.rules.image = (tokens, at) => {
  const [source, description] = [tokens[at].attrGet("src"), tokens[at].content];
  return `<a href="${escapeHtml(source)}">${escapeHtml(`Image: ${description || source}`)}</a>`;
};

const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong table tbody td th thead tr ul".split(
    " ",
  ),
  ALLOWED_ATTR: ["href", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  RETURN_DOM_FRAGMENT: true,
};

// The content security policy forbids the inline style with which the parser aligns a column.
parser.core.ruler.push("align", ({ tokens }) => {
  for (const cell of tokens.filter((token) => token.attrGet("style"))) {
    cell.attrs = [["align", cell.attrGet("style").replace("text-align:", "")]];
  }
});

function rendered(text) {
  const fragment = DOMPurify.sanitize(parser.render(text), ALLOWED);
  for (const link of fragment.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const wide of fragment.querySelectorAll("pre, table")) wide.tabIndex = 0; // to scroll it by keyboard
  return fragment;
}

export function Markdown({ text }) {
  const element = useRef();
  const pace = useRef({ freeAt: 0 }).current;
  useLayoutEffect(() => {
    function draw() {
      const start = performance.now();
      element.current.replaceChildren(rendered(text));
      // A long answer is redrawn less often, so that it never takes most of the page's time.
      pace.freeAt = performance.now() + 5 * (performance.now() - start);
    }
    const wait = pace.freeAt - performance.now();
    if (wait <= 0) return draw();
    const timer = setTimeout(draw, wait);
    return () => clearTimeout(timer);
  }, [text]);
  return html`<div class="markdown" dir="auto" ref=${element} />`;
}
