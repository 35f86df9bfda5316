# A StatefulSet, for its names: a pod that returns under its old name need not wait for its old session to end.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamnb
spec:
  serviceName: streamnb
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 20 # the worker needs 15 at most
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # or every mount would widen the snapshots' mode
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: streamnb
          image: streamnb
          args: [run]
          env:
            - { name: STREAMNB_MONITORING__LISTEN, value: "0.0.0.0:9464" }
          envFrom:
            - secretRef: { name: streamnb, optional: true }
          ports:
            - { name: monitoring, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: monitoring }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: monitoring }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: monitoring }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # Room for the model three times over, as during a rollback, and for Python.
            requests: { cpu: "1", memory: 2Gi, ephemeral-storage: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/streamnb, readOnly: true }
            - { name: certificates, mountPath: /etc/certificates, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: streamnb }
        - name: certificates
          secret: { secretName: streamnb-certificates, optional: true, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: streamnb
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a worker that is catching up has metrics too
  selector: { app.kubernetes.io/component: worker }
  ports:
    - { name: monitoring, port: 9464, targetPort: monitoring }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamnb
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
