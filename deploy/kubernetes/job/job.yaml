# Each pod takes the share of the files that its index gives it.
apiVersion: batch/v1
kind: Job
metadata:
  name: processor-job
spec:
  completionMode: Indexed
  # The same number as in --partition.
  completions: 16
  parallelism: 8
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      # A wrong topology, or rejects that no output took: another attempt would end the same way.
      - action: FailJob
        onExitCodes: { operator: In, values: [2, 3] }
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: processor-job
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: processor
          image: processor
          args: [--partition, env/16, /etc/processor/topology.toml]
          workingDir: /work
          envFrom:
            - configMapRef:
                name: processor-job-variables
          resources:
            requests: { cpu: "4", memory: 1Gi, ephemeral-storage: 10Gi }
            # The CPU limit sets the number of workers.
            limits: { cpu: "4", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: topology, mountPath: /etc/processor, readOnly: true }
      volumes:
        - name: work
          emptyDir: {}
        - name: topology
          configMap:
            name: processor-job-topology
---
# Bind the role that may read and write the bucket to this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: processor-job
