# A configuration for deploy/lacuna.service. As it stands it serves loopback only.
# docs/configuration.md describes every key.

keys:
  dir: /var/lib/lacuna-keys
  # A copy of the keys dies with the next rotation, unless this folder was copied too. Give it a small
  # volume that no backup or volume snapshot takes, or use vault://lacuna: see docs/vault.md.
  # If it is lost, only a restore brings the ledger back, so set snapshots.store below.
  root: /mnt/root-keys

log:
  format: json

# To serve other machines:
# listen: 0.0.0.0:7411
# http: 0.0.0.0:7412
# tls:
#   cert: /etc/lacuna/cert.pem
#   key: /etc/lacuna/key.pem
#   client_ca: /etc/lacuna/clients.pem
#   clients:
#     - {name: billing.example.org, tenant: default, roles: [writer, reader]}

# To let staff use the tokens of an identity provider:
# oidc:
#   - issuer: https://id.example.org
#     audience: lacuna
#     tenant: default
#     roles_claim: groups
#     roles:
#       privacy-office: [compliance]
#       internal-audit: [auditor]

# The unit needs these folders under ReadWritePaths:
# tenants:
#   default:
#     deletion_ledger: {path: /mnt/worm/default, retention: 1095d}
#     snapshots: {store: /mnt/backup/default, every: 1h}
#     require_context: [loan.approved]
