# The secret `perdure` holds PERDURE_JOURNAL, PERDURE_TOKEN and the PERDURE_TLS_ variables, and
# `perdure-tls` the files that those name.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dispatcher}
spec:
  replicas: 2
  strategy: {type: Recreate}  # A standby is never ready, which would stall a rolling update.
  selector: {matchLabels: {app: dispatcher}}
  template:
    metadata: {labels: {app: dispatcher}}
    spec:
      containers:
        - name: dispatcher
          image: YOUR_IMAGE
          command: [perdure, dispatcher, --standby, --listen, "0.0.0.0:5050"]
          envFrom: [{secretRef: {name: perdure}}]
          volumeMounts: [{name: tls, mountPath: /etc/perdure}]
          # No liveness probe: only the owner's port is open, so it would kill the standby.
          readinessProbe: {tcpSocket: {port: 5050}, periodSeconds: 1}
      volumes: [{name: tls, secret: {secretName: perdure-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: dispatcher}
spec: {selector: {app: dispatcher}, ports: [{port: 5050}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: data-worker}
spec:
  replicas: 16
  selector: {matchLabels: {app: data-worker}}
  template:
    metadata: {labels: {app: data-worker}}
    spec:
      containers:
        - name: data-worker
          image: YOUR_IMAGE
          command: [perdure, data-worker, --dispatcher, "dispatcher:5050", --listen, "0.0.0.0:5051"]
          args: [--advertise, "$(POD_IP):5051", --journal, /scratch/journal.db, --retain, 16MB]
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          envFrom: [{secretRef: {name: perdure}}]
          resources: {requests: {cpu: 1}}
          volumeMounts: [{name: tls, mountPath: /etc/perdure}, {name: scratch, mountPath: /scratch}]
      volumes: [{name: tls, secret: {secretName: perdure-tls}}, {name: scratch, emptyDir: {}}]
