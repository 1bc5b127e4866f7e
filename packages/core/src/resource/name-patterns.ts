/** One part of a DNS name, of any length, as the source of a regular expression. */
export const DNS_LABEL = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';

/** Labels joined by dots, as the source of a regular expression. */
export const DNS_NAME = String.raw`${DNS_LABEL}(?:\.${DNS_LABEL})*`;

/** Matches a namespace's name. */
export const NAMESPACE_NAME = new RegExp(`^(?=.{1,63}$)${DNS_LABEL}$`);
