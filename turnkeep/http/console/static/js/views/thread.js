// The turns of a chat. It keeps to the newest unless the viewer scrolls away, and brings older ones at the top.
import { isVisible } from "../live.js";
import { useSought } from "../sought.js";
import { IconButton, html, useEffect, useLayoutEffect, useRef, useState } from "../view.js";
import { Outbox } from "./outbox.js";
import { Turn } from "./turn.js";

const NEAR = 60;

/** `onSeen`, if given, is called once the end of the thread is in the viewer's sight. */
export function Thread({ page, can, access, me, loadOlder, reread, onSeen }) {
  const [scroller, older] = [useRef(), useRef()];
  const [isAway, setAway] = useState(false);
  const view = useRef({ follows: true, top: 0, anchor: null }).current;
  const last = page.turns.at(-1);
  const isSeen = isVisible.use() && !isAway && Boolean(onSeen);
  useEffect(() => void (isSeen && onSeen()), [isSeen, page.last_activity]);

  function toNewest() {
    view.follows = true;
    scroller.current.scrollTop = scroller.current.scrollHeight;
  }
  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    // An answer that grows also leaves the end behind, but only the viewer scrolls up.
    if (scrollHeight - scrollTop - clientHeight < NEAR) view.follows = true;
    else if (scrollTop < view.top) view.follows = false;
    view.top = scrollTop;
    setAway(!view.follows);
  }
  useLayoutEffect(() => {
    const sizes = new ResizeObserver(() => view.follows && toNewest());
    for (const element of [scroller.current, scroller.current.firstElementChild]) sizes.observe(element);
    return () => sizes.disconnect();
  }, []);
  useLayoutEffect(() => void (last?.sender === me.name && toNewest()), [last?.id]);
  // Older turns arrive above the viewer, whose place must not move.
  useLayoutEffect(() => {
    if (view.anchor && !view.follows) scroller.current.scrollTop = view.top + view.anchor.offsetTop - view.anchorTop;
    view.anchor = scroller.current.querySelector(".turn");
    view.anchorTop = view.anchor?.offsetTop;
  }, [page.turns[0]?.id]);
  useEffect(() => {
    if (!page.cursor) return;
    const sight = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && loadOlder());
    sight.observe(older.current);
    return () => sight.disconnect();
  }, [page.cursor]);

  useSought(page, loadOlder, (at) => {
    const found = scroller.current.querySelectorAll(".turn")[at];
    view.follows = false;
    found.classList.add("sought");
    found.scrollIntoView();
    onScroll();
  });

  function showOlder() {
    scroller.current.focus(); // the button goes with the last page
    loadOlder();
  }
  const turn = (each) => html`<${Turn} key=${each.id} turn=${each} ...${{ last, can, access, me, reread }} />`;
  return html`
    <div class="thread-frame">
      <section class="thread" aria-label="Messages" tabindex="0" ref=${scroller} onScroll=${onScroll}>
        <div class="column">
          ${page.cursor && html`<button class="more" ref=${older} onClick=${showOlder}>Show older turns</button>`}
          ${page.turns.map(turn)}
          <${Outbox} chat=${page.id} turns=${page.turns} />
        </div>
      </section>
      ${
        isAway &&
        html`<${IconButton} icon="arrow-down" label="Go to the newest" class="round to-newest" onClick=${toNewest} />`
      }
    </div>
  `;
}
