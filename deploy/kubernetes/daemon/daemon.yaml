# A StatefulSet, because checkpoints and files that wait for their upload must outlive a pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: processor
spec:
  serviceName: processor
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: processor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: processor
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      serviceAccountName: processor
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop sleep, the topology's shutdown_timeout, and a margin.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: processor
          image: processor
          args: [/etc/processor/topology.toml]
          workingDir: /work
          envFrom:
            - configMapRef:
                name: processor-daemon-variables
          ports:
            - { name: records, containerPort: 6000 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
          lifecycle:
            # Lets the Service stop sending new connections before the port closes.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: "2", memory: 1Gi }
            # The CPU limit sets the number of workers.
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: topology, mountPath: /etc/processor, readOnly: true }
      volumes:
        - name: topology
          configMap:
            name: processor-daemon-topology
  volumeClaimTemplates:
    - metadata:
        name: work
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: v1
kind: Service
metadata:
  name: processor
spec:
  selector:
    app.kubernetes.io/name: processor
  ports:
    - { name: records, port: 6000, targetPort: records }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: processor
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: processor
---
# Bind the role that may write to the bucket to this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: processor
