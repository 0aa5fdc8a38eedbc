# One cache, which keeps its keys through a restart. Clients connect to slotcache:6379.
# Set `image`, and create the password first:
#   kubectl create secret generic slotcache --from-literal=password="$(openssl rand -hex 24)"
apiVersion: v1
kind: Service
metadata:
  name: slotcache
spec:
  selector:
    app.kubernetes.io/name: slotcache
  ports:
    - { name: redis, port: 6379 }
    - { name: metrics, port: 9121 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slotcache
spec:
  # More pods would be separate caches. To grow, give this one more CPUs and memory.
  replicas: 1
  serviceName: slotcache
  selector:
    matchLabels:
      app.kubernetes.io/name: slotcache
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slotcache
    spec:
      automountServiceAccountToken: false
      # Time to save the keys.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: slotcache
          image: registry.example.com/slotcache:0.2.0
          env:
            - { name: SLOTCACHE_REQUIREPASS_FILE, value: /run/secrets/slotcache/password }
            - { name: SLOTCACHE_METRICS_PORT, value: "9121" }
          ports:
            - { name: redis, containerPort: 6379 }
            - { name: metrics, containerPort: 9121 }
          # There is a shard for each CPU of the limit, and maxmemory is 75% of the memory.
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 2Gi }
          # Ready once the keys are loaded.
          readinessProbe:
            exec:
              command: [slotcache, ping]
            periodSeconds: 5
            timeoutSeconds: 6
          # Restarted only after a minute without any answer.
          livenessProbe:
            exec:
              command: [slotcache, ping, --alive]
            periodSeconds: 10
            timeoutSeconds: 6
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: password, mountPath: /run/secrets/slotcache, readOnly: true }
      volumes:
        - name: password
          secret: { secretName: slotcache, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 4Gi }
