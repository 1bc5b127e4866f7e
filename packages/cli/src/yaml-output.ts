import { Document, visit } from 'yaml';

/** Kubernetes' YAML parser refuses these characters, or takes them for line breaks. */
const UNSAFE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;
/** What that parser might take for a number or a merge key, in more spellings than YAML has. */
const AMBIGUOUS = /^(?:[-+]?[\d.][\d_.]*(?:e[-+]?[\d_]+)?|[-+]?0[box][\da-f_]+|<<|=)$/i;

/** YAML that kubectl and Helm read back as the same JSON. `blocks` shows text of several lines as such. */
export function toYaml(value: unknown, blocks = false): string {
  const document = new Document(JSON.parse(JSON.stringify(value)), { compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_, node) {
      const text = node.value;
      if (typeof text !== 'string') return;
      if (text.search(UNSAFE) >= 0 || AMBIGUOUS.test(text) || (!blocks && text.includes('\n')))
        node.type = 'QUOTE_DOUBLE';
    },
  });
  return document
    .toString({ lineWidth: 0, doubleQuotedAsJSON: true })
    .replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Several documents as one file. */
export function toYamlStream(objects: readonly unknown[]): string {
  return objects.map((object) => toYaml(object)).join('---\n');
}
