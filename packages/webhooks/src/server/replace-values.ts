import { JsonCursor } from '@steersman/core/extension';

const [OPEN_LIST, OPEN_OBJECT, QUOTE] = Buffer.from('[{"');

/**
 * Rewrites values in the JSON of an object or a list, which has to be well-formed, and leaves the rest as it is.
 * `replace` is given the JSON of each number, boolean and null, and of each object or list below `levels` others.
 */
export function replaceValues(text: string, levels: number, replace: (json: string) => string): string {
  const cursor = new JsonCursor(Buffer.from(text));
  /** The opening brackets around the cursor. */
  const open: number[] = [];
  let result = '';
  let copiedUpTo = 0;
  do {
    const first = cursor.peek();
    const start = cursor.at;
    if (first === QUOTE) {
      cursor.skip();
    } else if ((first === OPEN_OBJECT || first === OPEN_LIST) && open.length < levels) {
      open.push(first);
    } else {
      const json = cursor.take().trimEnd();
      const replacement = replace(json);
      if (replacement !== json) {
        result += cursor.bytes.toString('utf8', copiedUpTo, start) + replacement;
        copiedUpTo = cursor.at;
      }
    }
    while (open.length > 0 && !(open.at(-1) === OPEN_OBJECT ? cursor.nextMember() : cursor.nextItem()))
      open.pop();
  } while (open.length > 0);
  return result + cursor.bytes.toString('utf8', copiedUpTo);
}
