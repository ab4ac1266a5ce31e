tenants: {default: {snapshots: {store: ./backups}}}
