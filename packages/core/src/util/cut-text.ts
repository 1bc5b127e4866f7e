/** As much of the text as fits in `maxBytes` of UTF-8, with no character cut in two. */
export function cutToBytes(text: string, maxBytes: number): string {
  // In streaming mode the decoder holds back a character that is not whole.
  return new TextDecoder().decode(Buffer.from(text).subarray(0, maxBytes), { stream: true });
}
