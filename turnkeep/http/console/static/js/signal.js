// A value that views can follow.
import { useLayoutEffect, useState } from "./view.js";

export function signal(value) {
  const followers = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      followers.forEach((follow) => follow(next));
    },
    use() {
      const [, follow] = useState(value);
      useLayoutEffect(() => {
        followers.add(follow);
        return () => followers.delete(follow);
      }, []);
      return value;
    },
  };
}
