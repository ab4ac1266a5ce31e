# The files of "Common sources", in the shape in which each source delivers them.
mkdir cloudtrail
gzip >cloudtrail/111122223333_CloudTrail_eu-west-1_20240131T0935Z_a.json.gz <<'END'
{"Records":[{"eventVersion":"1.10","userIdentity":{"type":"IAMUser","arn":"arn:aws:iam::111122223333:user/ann","accountId":"111122223333","userName":"ann"},"eventTime":"2024-01-31T09:30:00Z","eventSource":"s3.amazonaws.com","eventName":"CreateBucket","eventID":"0b1c6a3e-52f4-4c1e-9d55-7a1f0c9e2b41"},{"eventVersion":"1.10","userIdentity":{"type":"AWSService","invokedBy":"ec2.amazonaws.com"},"eventTime":"2024-01-31T09:31:00Z","eventSource":"sts.amazonaws.com","eventName":"AssumeRole","eventID":"7d2e9f10-64ab-4d3c-8e77-1b2a3c4d5e6f"}]}
END
gzip >cloudtrail/111122223333_CloudTrail_eu-west-1_20240131T0940Z_b.json.gz <<'END'
{"Records":[{"eventVersion":"1.10","userIdentity":{"type":"AssumedRole","arn":"arn:aws:sts::111122223333:assumed-role/staff/bob@example.org"},"eventTime":"2024-01-31T09:36:00Z","eventSource":"s3.amazonaws.com","eventName":"ListBuckets","eventID":"c3a85b72-90de-4f01-a6b4-5e8d7c2f1a09"}]}
END

cat >events.jsonl <<'END'
{"specversion":"1.0","id":"1","source":"/shop","type":"org.example.order.placed","subject":"customer/8812","time":"2024-01-31T09:30:00Z","data":{"total":12}}
{"specversion":"1.0","id":"1","source":"/stock","type":"org.example.stock.counted","data_base64":"AAE="}
END
cat >batch.json <<'END'
[{"specversion":"1.0","id":"1","source":"/stock","type":"org.example.stock.counted","data_base64":"AAE="},
 {"specversion":"1.0","id":"2","source":"/shop","type":"org.example.order.paid","subject":"customer/8812","time":"2024-01-31T10:30:00+01:00"}]
END

cat >transaction.json <<'END'
{"resourceType": "Bundle", "type": "transaction", "entry": [
  {"fullUrl": "urn:uuid:5e0c1d7a-3b52-4f68-9a41-0d2c7e6b8f13", "request": {"method": "POST", "url": "Patient"},
   "resource": {"resourceType": "Patient", "name": [{"family": "Quillfeather"}]}},
  {"fullUrl": "urn:uuid:91f4a2c6-7d08-4b35-8c1e-6a5b4d3c2e10", "request": {"method": "POST", "url": "Encounter"},
   "resource": {"resourceType": "Encounter", "subject": {"reference": "urn:uuid:5e0c1d7a-3b52-4f68-9a41-0d2c7e6b8f13"}}},
  {"fullUrl": "urn:uuid:2b7c8d9e-0f1a-4b2c-9d3e-4f5a6b7c8d9e", "request": {"method": "POST", "url": "Organization"},
   "resource": {"resourceType": "Organization", "name": "North Clinic"}}
]}
END
cat >searchset.json <<'END'
{"resourceType": "Bundle", "type": "searchset", "total": 3, "link": [{"relation": "self", "url": "https://fhir.example/Patient"}], "entry": [
  {"fullUrl": "https://fhir.example/Patient/4711", "resource": {"resourceType": "Patient", "id": "4711", "name": [{"family": "Ostrander"}]}},
  {"fullUrl": "https://fhir.example/Immunization/9", "resource": {"resourceType": "Immunization", "id": "9", "patient": {"reference": "Patient/4711"}}},
  {"fullUrl": "https://fhir.example/Practitioner/4711", "resource": {"resourceType": "Practitioner", "id": "4711"}}
]}
END
