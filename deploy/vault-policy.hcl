# All that Lacuna needs, for `keys.root: vault://lacuna`. See docs/vault.md.
# It covers every key of the mount, so give Lacuna a mount of its own.
# The parameters are listed so that the token cannot make a key exportable.

# Make a root and see its versions. Only `keys move` deletes one.
path "lacuna/keys/+" {
  capabilities       = ["read", "update", "delete"]
  allowed_parameters = { "type" = [] }
}

# Without "create", so that encrypting under a missing key cannot make one.
path "lacuna/encrypt/+" {
  capabilities = ["update"]
}

path "lacuna/decrypt/+" {
  capabilities = ["update"]
}

path "lacuna/keys/+/rotate" {
  capabilities = ["update"]
}

# Vault asks for the two minimums before a trim, and for deletion_allowed before a deletion.
path "lacuna/keys/+/config" {
  capabilities       = ["update"]
  allowed_parameters = { "min_decryption_version" = [], "min_encryption_version" = [], "deletion_allowed" = [] }
}

path "lacuna/keys/+/trim" {
  capabilities = ["update"]
}

# Vault's policy "default" has this too.
path "auth/token/renew-self" {
  capabilities = ["update"]
}
