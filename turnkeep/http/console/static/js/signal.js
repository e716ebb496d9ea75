// A value that views can follow.
import { useLayoutEffect, useState } from "./view.js";

export function signal(value) {
  const followers = new Set();
  function follow(follower) {
    followers.add(follower);
    return () => followers.delete(follower);
  }
  return {
    follow,
    get: () => value,
    set(next) {
      value = next;
      followers.forEach((follower) => follower(next));
    },
    use() {
      const [, show] = useState(value);
      useLayoutEffect(() => follow(show), []);
      return value;
    },
  };
}
