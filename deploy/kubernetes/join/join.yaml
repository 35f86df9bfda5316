apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamnb-join
  labels: &labels { app.kubernetes.io/name: streamnb, app.kubernetes.io/component: join }
spec:
  serviceName: streamnb-join
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 20
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: streamnb
          image: streamnb
          args: [join]
          env:
            - { name: STREAMNB_MONITORING__LISTEN, value: "0.0.0.0:9464" }
            - { name: STREAMNB_JOIN__CACHE, value: /var/lib/streamnb/join }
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
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/streamnb, readOnly: true }
            - { name: certificates, mountPath: /etc/certificates, readOnly: true }
            - { name: cache, mountPath: /var/lib/streamnb }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: streamnb }
        - name: certificates
          secret: { secretName: streamnb-certificates, optional: true, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
  # The disk only spares a restarted pod from reading the whole changelog, so it needs no backup.
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
  volumeClaimTemplates:
    - metadata: { name: cache }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: streamnb-join
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: streamnb, app.kubernetes.io/component: join }
  ports:
    - { name: monitoring, port: 9464, targetPort: monitoring }
