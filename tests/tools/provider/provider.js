// An OpenID Connect provider for tests: node provider.js ISSUER REDIRECT-URI
// It reads provider.pem, provider.key, secret and people.json from the current folder, and makes a new signing key at each start.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { argv, stdout } from "node:process";

import Provider from "oidc-provider";

const [issuer, redirectUri] = argv.slice(2);
const people = JSON.parse(readFileSync("people.json", "utf8"));
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

// The package's own pages load a font from the internet, so both are replaced.
const provider = new Provider(issuer, {
  clients: [{ client_id: "trimtab", client_secret: readFileSync("secret", "utf8").trim(), redirect_uris: [redirectUri] }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => {
    context.body = error;
  },
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const accountId = context.query.login;
  if (!accountId) {
    context.body = "<!doctype html><form><input id=login name=login></form>";
    return;
  }
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = people[accountId]
    ? { login: { accountId }, consent: { grantId: await grant.save() } }
    : { error: "access_denied" };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

const { hostname, port } = new URL(issuer);
const tls = { cert: readFileSync("provider.pem"), key: readFileSync("provider.key") };
createServer(tls, provider.callback()).listen(port, hostname, () => stdout.write("listening\n"));
