import { generateKeyPairSync, randomBytes, sign, X509Certificate, type KeyObject } from 'node:crypto';
import { isIP } from 'node:net';
import { AsnConvert, OctetString } from '@peculiar/asn1-schema';
// Not @peculiar/x509 or selfsigned, which are built on this: they fail to load in a project that also has another
// major release of @peculiar/x509.
import * as x509 from '@peculiar/asn1-x509';

const ECDSA_WITH_SHA256 = new x509.AlgorithmIdentifier({ algorithm: '1.2.840.10045.4.3.2' });
const COMMON_NAME = '2.5.4.3';

interface Party {
  readonly name: x509.Name;
  readonly publicKey: KeyObject;
  readonly privateKey: KeyObject;
  readonly keyId: Buffer;
}

/** Makes a CA and has it sign one serving certificate. The CA's key is then dropped, so nobody can ever steal it. */
export function makeCertificates(hosts: readonly string[], period: { notBefore: Date; notAfter: Date }) {
  // During a renewal two CAs are trusted, and some verifiers tell them apart by name alone.
  const authority = newParty(`Steersman CA ${randomBytes(6).toString('hex')}`);
  const server = newParty('Steersman server');
  const certify = (subject: Party, extensions: x509.Extension[]): string => {
    const tbsCertificate = new x509.TBSCertificate({
      version: x509.Version.v3,
      // The first byte keeps it positive and of full length.
      serialNumber: Uint8Array.of(1, ...randomBytes(16)).buffer,
      signature: ECDSA_WITH_SHA256,
      issuer: authority.name,
      subject: subject.name,
      validity: new x509.Validity(period),
      subjectPublicKeyInfo: AsnConvert.parse(
        subject.publicKey.export({ type: 'spki', format: 'der' }),
        x509.SubjectPublicKeyInfo,
      ),
      extensions: new x509.Extensions(extensions),
    });
    const signature = sign('sha256', Buffer.from(AsnConvert.serialize(tbsCertificate)), authority.privateKey);
    const certificate = new x509.Certificate({
      tbsCertificate,
      signatureAlgorithm: ECDSA_WITH_SHA256,
      signatureValue: Uint8Array.from(signature).buffer,
    });
    return new X509Certificate(Buffer.from(AsnConvert.serialize(certificate))).toString();
  };
  const addresses = hosts.map(
    (host) => new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host }),
  );
  const keyIdentifier = new x509.KeyIdentifier(authority.keyId);
  return {
    authority: certify(authority, [
      extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true }), true),
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign), true),
      extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(authority.keyId)),
    ]),
    cert: certify(server, [
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature), true),
      extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
      extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName(addresses)),
      extension(x509.id_ce_authorityKeyIdentifier, new x509.AuthorityKeyIdentifier({ keyIdentifier })),
    ]),
    key: server.privateKey.export({ type: 'pkcs8', format: 'pem' }) as string,
  };
}

function newParty(commonName: string): Party {
  const value = new x509.AttributeValue({ utf8String: commonName });
  const attribute = new x509.AttributeTypeAndValue({ type: COMMON_NAME, value });
  const name = new x509.Name([new x509.RelativeDistinguishedName([attribute])]);
  return { name, keyId: randomBytes(20), ...generateKeyPairSync('ec', { namedCurve: 'P-256' }) };
}

function extension(extnID: string, value: object, critical = false): x509.Extension {
  return new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });
}
