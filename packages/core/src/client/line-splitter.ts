const NEWLINE = 0x0a;

/**
 * Cuts a byte stream into lines. A line is decoded only once it is whole, so a character may span chunks,
 * and the cost stays linear however finely a large object is cut.
 */
export function lineSplitter(onLine: (line: string) => void): (chunk: Buffer) => void {
  let pending: Buffer[] = [];
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      let line: string;
      if (pending.length === 0) {
        line = chunk.toString('utf8', start, end);
      } else {
        line = Buffer.concat([...pending, chunk.subarray(start, end)]).toString();
        pending = [];
      }
      start = end + 1;
      if (line !== '') onLine(line);
    }
    if (start < chunk.length) pending.push(chunk.subarray(start));
  };
}
