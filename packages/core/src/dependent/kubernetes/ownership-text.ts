import { JsonCursor } from '../../client/wire/json-cursor.ts';
import type { WireObject } from '../../client/wire/wire-object.ts';
import { shared } from '../../util/shared-text.ts';

/** Where a value begins and ends. */
type Blank = readonly [start: number, end: number];

/** The `managedFields` of an earlier object, and what they came to. */
interface Specimen {
  readonly bytes: Buffer;
  readonly blanks: readonly Blank[];
  readonly text: string;
}

/** The latest of each length. Comparing with it costs far less than reading the fields anew. */
const specimens = new Map<number, Specimen>();
const MOST_SPECIMENS = 128;
const LONGEST_SPECIMEN = 16_384;

/**
 * An object's `managedFields` as JSON, with `null` for what differs from object to object: the times and the owner
 * references. So most objects of a dependent share one text. Entries for the status are left out.
 */
export function ownershipOf({ managedFields }: WireObject): string {
  if (!managedFields) return '[]';
  const known = specimens.get(managedFields.length);
  if (known && resembles(managedFields, known)) return known.text;
  const blanks: Blank[] = [];
  const entries: string[] = [];
  for (const cursor = new JsonCursor(managedFields); cursor.nextItem();) {
    const entry = entryAt(cursor, blanks);
    if (entry !== undefined) entries.push(entry);
  }
  const text = shared(`[${entries.join()}]`);
  if (specimens.size >= MOST_SPECIMENS) specimens.clear();
  if (managedFields.length <= LONGEST_SPECIMEN)
    specimens.set(managedFields.length, { bytes: Buffer.from(managedFields), blanks, text });
  return text;
}

/** Whether the bytes differ from the specimen's only in the values that are blanked. */
function resembles(bytes: Buffer, specimen: Specimen): boolean {
  const cursor = new JsonCursor(bytes);
  let from = 0;
  for (const [start, end] of specimen.blanks) {
    if (bytes.compare(specimen.bytes, from, start, from, start) !== 0) return false;
    cursor.at = start;
    cursor.skip();
    if (cursor.at !== end) return false;
    from = end;
  }
  return bytes.compare(specimen.bytes, from, bytes.length, from) === 0;
}

function entryAt(cursor: JsonCursor, blanks: Blank[]): string | undefined {
  let text = '';
  let from = cursor.at;
  let isForStatus = false;
  const blank = (): void => {
    const start = cursor.at;
    cursor.skip();
    blanks.push([start, cursor.at]);
    text += `${cursor.bytes.toString('utf8', from, start)}null`;
    from = cursor.at;
  };
  while (cursor.nextMember()) {
    if (cursor.isAt('time')) blank();
    else if (cursor.isAt('subresource')) isForStatus = cursor.take().startsWith('"status"');
    else if (!cursor.isAt('fieldsV1')) cursor.skip();
    else while (cursor.find('f:metadata')) while (cursor.find('f:ownerReferences')) blank();
  }
  return isForStatus ? undefined : text + cursor.bytes.toString('utf8', from, cursor.at);
}
