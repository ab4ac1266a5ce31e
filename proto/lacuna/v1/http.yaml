# The HTTP route of each method, for grpc-gateway. A method that changes
# something, or takes a name or a search text, is a POST.
# Upload, Download and Pipe are routed in internal/server/httpport.
type: google.api.Service
config_version: 3
http:
  rules:
    - {selector: lacuna.v1.LedgerService.Append, post: "/api/v1/tenants/{tenant}/facts", body: "*"}
    - {selector: lacuna.v1.LedgerService.Get, get: "/api/v1/tenants/{tenant}/entries/{seq}"}
    - {selector: lacuna.v1.LedgerService.Read, get: "/api/v1/tenants/{tenant}/entries",
       additional_bindings: [{post: "/api/v1/tenants/{tenant}/entries/read", body: "*"}]}
    - {selector: lacuna.v1.LedgerService.Subscribe, get: "/api/v1/tenants/{tenant}/subscription",
       additional_bindings: [{post: "/api/v1/tenants/{tenant}/subscription", body: "*"}]}
    - {selector: lacuna.v1.LedgerService.CancelUpload, post: "/api/v1/tenants/{tenant}/blobs/cancel", body: "*"}

    - {selector: lacuna.v1.ConsumerService.CreateConsumer, post: "/api/v1/tenants/{tenant}/consumers", body: "*"}
    - {selector: lacuna.v1.ConsumerService.ListConsumers, get: "/api/v1/tenants/{tenant}/consumers"}
    - {selector: lacuna.v1.ConsumerService.ReadConsumer, post: "/api/v1/tenants/{tenant}/consumers/{name}/read", body: "*"}
    - {selector: lacuna.v1.ConsumerService.Acknowledge, post: "/api/v1/tenants/{tenant}/consumers/{name}/ack", body: "*"}
    - {selector: lacuna.v1.ConsumerService.RemoveConsumer, post: "/api/v1/tenants/{tenant}/consumers/{name}/remove", body: "*"}

    - {selector: lacuna.v1.AuditService.GetCheckpoint, get: "/api/v1/tenants/{tenant}/checkpoint"}
    - {selector: lacuna.v1.AuditService.ReadEntries, get: "/api/v1/tenants/{tenant}/chain/entries"}
    - {selector: lacuna.v1.AuditService.ReadShreddings, get: "/api/v1/tenants/{tenant}/chain/shreddings"}
    - {selector: lacuna.v1.AuditService.Prove, get: "/api/v1/tenants/{tenant}/entries/{seq}/proof"}
    - {selector: lacuna.v1.AuditService.Disclose, post: "/api/v1/tenants/{tenant}/entries/{seq}/disclosure", body: "*"}
    - {selector: lacuna.v1.AuditService.ProveConsistency, get: "/api/v1/tenants/{tenant}/consistency"}
    - {selector: lacuna.v1.AuditService.ReadTile, get: "/api/v1/tenants/{tenant}/tile"}
    - {selector: lacuna.v1.AuditService.VerifyDeep, post: "/api/v1/tenants/{tenant}/verification", body: "*"}

    - {selector: lacuna.v1.ComplianceService.PlanErasure, post: "/api/v1/tenants/{tenant}/erasures/plan", body: "*"}
    - {selector: lacuna.v1.ComplianceService.ErasePayload, post: "/api/v1/tenants/{tenant}/erasures", body: "*"}
    - {selector: lacuna.v1.ComplianceService.GetErasure, get: "/api/v1/tenants/{tenant}/erasures/{seq}"}
    - {selector: lacuna.v1.ComplianceService.ListErasures, get: "/api/v1/tenants/{tenant}/erasures",
       additional_bindings: [{post: "/api/v1/tenants/{tenant}/erasures/find", body: "*"}]}
    - {selector: lacuna.v1.ComplianceService.GetCertificate, get: "/api/v1/tenants/{tenant}/erasures/{seq}/certificate"}
    - {selector: lacuna.v1.ComplianceService.PlaceHold, post: "/api/v1/tenants/{tenant}/holds", body: "*"}
    - {selector: lacuna.v1.ComplianceService.ReleaseHold, post: "/api/v1/tenants/{tenant}/holds/{hold}/release", body: "*"}
    - {selector: lacuna.v1.ComplianceService.ListHolds, get: "/api/v1/tenants/{tenant}/holds"}
    - {selector: lacuna.v1.ComplianceService.SetRetention, post: "/api/v1/tenants/{tenant}/retentions", body: "*"}
    - {selector: lacuna.v1.ComplianceService.RemoveRetention, post: "/api/v1/tenants/{tenant}/retentions/remove", body: "*"}
    - {selector: lacuna.v1.ComplianceService.ListRetentions, get: "/api/v1/tenants/{tenant}/retentions"}
    - {selector: lacuna.v1.ComplianceService.Find, post: "/api/v1/tenants/{tenant}/find", body: "*"}
    - {selector: lacuna.v1.ComplianceService.ExportFacts, post: "/api/v1/tenants/{tenant}/exports", body: "*"}

    - {selector: lacuna.v1.ApprovalService.ListApprovals, get: "/api/v1/tenants/{tenant}/approvals"}
    - {selector: lacuna.v1.ApprovalService.GetApproval, get: "/api/v1/tenants/{tenant}/approvals/{request}"}
    - {selector: lacuna.v1.ApprovalService.Approve, post: "/api/v1/tenants/{tenant}/approvals/{request}/approve", body: "*"}
    - {selector: lacuna.v1.ApprovalService.Reject, post: "/api/v1/tenants/{tenant}/approvals/{request}/reject", body: "*"}

    - {selector: lacuna.v1.AccessService.ListAccesses, post: "/api/v1/tenants/{tenant}/accesses", body: "*"}

    - {selector: lacuna.v1.AdminService.GetStatus, get: "/api/v1/tenants/{tenant}/status"}
    - {selector: lacuna.v1.AdminService.CreateToken, post: "/api/v1/tenants/{tenant}/tokens", body: "*"}
    - {selector: lacuna.v1.AdminService.ListTokens, get: "/api/v1/tenants/{tenant}/tokens"}
    - {selector: lacuna.v1.AdminService.RevokeToken, post: "/api/v1/tenants/{tenant}/tokens/revoke", body: "*"}
    - {selector: lacuna.v1.AdminService.CreateSnapshot, post: "/api/v1/tenants/{tenant}/snapshots", body: "*"}
    - {selector: lacuna.v1.AdminService.ListSnapshots, get: "/api/v1/tenants/{tenant}/snapshots"}
    - {selector: lacuna.v1.AdminService.ForgetSnapshot, post: "/api/v1/tenants/{tenant}/snapshots/{id}/forget", body: "*"}
    - {selector: lacuna.v1.AdminService.ListStores, get: "/api/v1/tenants/{tenant}/stores"}
    - {selector: lacuna.v1.AdminService.RetireStore, post: "/api/v1/tenants/{tenant}/stores/retire", body: "*"}
    - {selector: lacuna.v1.AdminService.GetKeyStatus, get: "/api/v1/tenants/{tenant}/keys"}
    - {selector: lacuna.v1.AdminService.RotateKeys, post: "/api/v1/tenants/{tenant}/keys/rotate", body: "*"}
    - {selector: lacuna.v1.AdminService.MoveKeys, post: "/api/v1/tenants/{tenant}/keys/move", body: "*"}
    - {selector: lacuna.v1.AdminService.CreateTenant, post: "/api/v1/tenants/{tenant}", body: "*"}
    - {selector: lacuna.v1.AdminService.ListTenants, get: "/api/v1/tenants"}
    - {selector: lacuna.v1.AdminService.Adopt, post: "/api/v1/adoption", body: "*"}

    - {selector: lacuna.v1.ClusterService.GetClusterStatus, get: "/api/v1/tenants/{tenant}/cluster"}
    - {selector: lacuna.v1.ClusterService.AddMember, post: "/api/v1/cluster/members", body: "*"}
    - {selector: lacuna.v1.ClusterService.RemoveMember, post: "/api/v1/cluster/members/remove", body: "*"}
    - {selector: lacuna.v1.ClusterService.TransferLead, post: "/api/v1/cluster/leader", body: "*"}

    - {selector: lacuna.v1.ConsoleService.CreateSignInLink, post: "/api/v1/tenants/{tenant}/console/links", body: "*"}
    - {selector: lacuna.v1.ConsoleService.GetActivity, get: "/api/v1/tenants/{tenant}/activity"}
    - {selector: lacuna.v1.ConsoleService.ReadOutlines, post: "/api/v1/tenants/{tenant}/outlines/entries", body: "*"}
    - {selector: lacuna.v1.ConsoleService.ListErasureOutlines, get: "/api/v1/tenants/{tenant}/outlines/erasures"}
    - {selector: lacuna.v1.ConsoleService.GetKeyOutline, get: "/api/v1/tenants/{tenant}/outlines/keys"}
    - {selector: lacuna.v1.ConsoleService.ListCorrections, get: "/api/v1/tenants/{tenant}/corrections"}
    - {selector: lacuna.v1.ConsoleService.FindPeople, post: "/api/v1/tenants/{tenant}/people/find", body: "*"}
    - {selector: lacuna.v1.ConsoleService.GetPerson, post: "/api/v1/tenants/{tenant}/people/facts", body: "*"}
    - {selector: lacuna.v1.ConsoleService.ExplainEntry, get: "/api/v1/tenants/{tenant}/entries/{seq}/explanation"}
    - {selector: lacuna.v1.ConsoleService.ListReleasedHolds, get: "/api/v1/tenants/{tenant}/releases"}
