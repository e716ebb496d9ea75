// Where the viewer is. It is all in the URL's fragment, which browsers send to no server.
import { signal } from "./signal.js";

export const placeIn = (address) => Object.fromEntries(new URLSearchParams(address.split("#")[1]));
const read = () => placeIn(location.href);

/** One of {}, {chat, link?, turn?}, {page} and {token}. */
export const route = signal(read());
addEventListener("hashchange", () => route.set(read()));

export const hrefOf = (place) => `#${new URLSearchParams(place)}`;
export const urlOf = (place) => new URL(hrefOf(place), location.href).href;

export function go(place) {
  location.hash = hrefOf(place);
  route.set(place); // the event comes later, and what is typed until then belongs to the new page
}

/** Take a sign-in link's token out of the address bar and of this history entry. */
export function takeToken() {
  const { token, ...rest } = route.get();
  if (token !== undefined) {
    history.replaceState(null, "", Object.keys(rest).length ? hrefOf(rest) : location.pathname);
    route.set(rest);
  }
  return token;
}
