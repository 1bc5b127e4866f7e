import { UNSAFE_IN_YAML, withUnicodeEscapes } from '@steersman/core/tooling';
import { Document, visit } from 'yaml';

/** Text that Kubernetes' YAML parser might read as a number or a merge key. It knows more spellings than YAML has. */
const AMBIGUOUS = /^(?:[-+]?[\d.][\d_.]*(?:e[-+]?[\d_]+)?|[-+]?0[box][\da-f_]+|<<|=)$/i;

/**
 * Writes YAML that kubectl and Helm read back as the same JSON. With `blocks`, text of several lines becomes a block
 * scalar.
 */
export function toYaml(value: unknown, blocks = false): string {
  const document = new Document(JSON.parse(JSON.stringify(value)), { compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_, node) {
      const text = node.value;
      if (typeof text !== 'string') return;
      if (text.search(UNSAFE_IN_YAML) >= 0 || AMBIGUOUS.test(text) || (!blocks && text.includes('\n')))
        node.type = 'QUOTE_DOUBLE';
    },
  });
  return withUnicodeEscapes(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }), UNSAFE_IN_YAML);
}

/** Writes several documents as one file. */
export function toYamlStream(objects: readonly unknown[]): string {
  return objects.map((object) => toYaml(object)).join('---\n');
}
